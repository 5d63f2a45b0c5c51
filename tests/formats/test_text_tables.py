"""A text table as people save it reads the same as the clean one."""

import gzip

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from feint.formats import delimited, read_log, read_table

CLEAN = """\
age,city,member,action,reward,probability
31.5,Oslo,true,tea,1.25,0.5
,"Rome, Lazio",false,soda,0,0.25
1200,Oslo,true,tea,-2,1
"""
ROWS = [
    ({"age": 31.5, "city": "Oslo", "member": True}, "tea", 1.25, 0.5),
    ({"age": None, "city": "Rome, Lazio", "member": False}, "soda", 0.0, 0.25),
    ({"age": 1200.0, "city": "Oslo", "member": True}, "tea", -2.0, 1.0),
]
SEMICOLONS = """\
age;city;member;action;reward;probability
31,5;Oslo;TRUE;tea;1,25;0,5
;Rome, Lazio;FALSE;soda;0;0,25
1.200;Oslo;TRUE;tea;-2;1
"""
HEADER, BODY = CLEAN.split("\n", 1)
VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": "Offers, by action; May\n\n" + CLEAN,
    "padded title": "Offers,,,,,\n,,,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "upper-case header": f"{HEADER.upper()}\n{BODY}",
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  Lazio", ", Lazio"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row numbers": "".join(f"{n or ''},{line}" for n, line in enumerate(CLEAN.splitlines(True))),
    "repeated header": CLEAN.replace("1200", f"{HEADER}\n1200"),
    "formatted numbers": CLEAN.replace("1200", '"$1,200.00"').replace("0.25", "25%"),
    **{mark: CLEAN.replace('\n,"', f'\n{mark},"') for mark in ("NA", "?", "#DIV/0!", "null", " ")},
}


def rows_of(log):
    return [
        (context, batch.action(row), batch.rewards[row], batch.probabilities[row])
        for batch in log
        for row, context in enumerate(batch.contexts.to_dicts())
    ]


@pytest.fixture
def save(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "FIRST_BLOCK_BYTES", 1)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(save, variant):
    log = read_log(save(VARIANTS[variant]), context=["age", "city", "member"])
    assert rows_of(log) == rows_of(log) == ROWS


@pytest.mark.parametrize("variant", sorted(set(VARIANTS) - {"upper-case header"}))
def test_block_edges_change_nothing(save, tiny_blocks, variant):
    assert rows_of(read_log(save(VARIANTS[variant]))) == ROWS


@pytest.mark.parametrize("name", ["log.csv.gz", "log", "log.txt"])
def test_gzip_is_known_by_its_content(save, name):
    assert rows_of(read_log(save(gzip.compress(CLEAN.encode()), name))) == ROWS


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet("About").write_row(0, 0, ["Made", "in May"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Offers")
        sheet.write_row(2, 1, HEADER.split(","))
        for row, (context, *rest) in enumerate(ROWS):
            cells = ["NA" if cell is None else cell for cell in (*context.values(), *rest)]
            sheet.write_row(3 + 2 * row, 1, cells)
    log = read_log(tmp_path / "log.xlsx")
    assert rows_of(log) == ROWS
    assert next(iter(log)).where(2).endswith("log.xlsx row 8")


@pytest.mark.parametrize("blocks", ["whole", "tiny"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,a,true,tea,1,0", "probability is 0, outside"),
        ("1,a,true,tea,1,1.5", "probability is 1.5, outside"),
        ("1,a,true,tea,1,", "probability"),
        ("1,a,true,tea,,0.5", "reward is missing"),
        ("1,a,true,tea,NaN,0.5", "reward is missing"),
        ("1,a,true,tea,inf,0.5", "reward is inf"),
        ("1,a,true,tea,lots,0.5", "reward is 'lots'"),
        ("1,a,true,,1,0.5", "action is missing"),
        ("1,a,true,milk,1,0.5", "'milk' was not offered"),
        ("1,a,true,tea,1", "5 cells but the header has 6"),
        ("1,a,b,true,tea,1,0.5", "7 cells but the header has 6"),
        ('1,"a,true,tea,1,0.5', "Close each quote"),
    ],
)
def test_a_bad_row_names_its_line(save, request, blocks, row, message):
    if blocks == "tiny":
        request.getfixturevalue("tiny_blocks")
    path = save(f'Title\n\n{CLEAN}\n2,"two\nlines",true,tea,1,0.5\n{row}\n')
    with pytest.raises(ValueError, match=f"log.csv line 10: .*{message}"):
        list(read_log(path, actions=["tea", "soda"]))


def test_a_comma_that_could_mean_two_things_is_refused(save):
    with pytest.raises(ValueError, match=r"line 2: the comma of '1,234'"):
        read_log(save("action\treward\na\t1,234\nb\t7\n"))


@pytest.mark.parametrize(
    ("text", "reward"),
    [("action;reward\na;1,234\n", 1.234), ('action,reward\na,"1,234"\n', 1234)],
)
def test_the_separator_settles_a_comma(save, text, reward):
    assert next(iter(read_log(save(text)))).rewards[0] == reward


def test_a_typo_does_not_turn_numbers_into_categories(save, caplog):
    cells = [*range(30), "1o", "NA"]
    text = "x,y\n" + "".join(f"{cell},{row % 2}\n" for row, cell in enumerate(cells))
    contexts = read_table(save(text), label="y").contexts
    assert contexts["x"].to_list() == [*range(30), None, None]
    assert contexts["x (text)"].drop_nulls().to_list() == ["1o"]
    assert "line 32: '1o'" in caplog.text


def test_codes_and_namibia_are_categories(save):
    table = read_table(save("doors,land,y\n2,NA,a\n4,NZ,b\nmore,,a\n"), label="y")
    assert table.contexts.rows() == [("2", "NA"), ("4", "NZ"), ("more", None)]


def test_a_column_that_starts_empty_takes_its_kind_later(save, tiny_blocks):
    table = read_table(save("x,z,y\nNA,,a\n,,b\n3,k,a\n"), label="y")
    assert table.contexts.rows() == [(None, None), (None, None), (3.0, "k")]


def test_an_inch_mark_is_not_a_quote(save):
    table = read_table(save('size,y\n5" disk,a\nbig,b\n3" disk,a\n'), label="y")
    assert table.contexts["size"].to_list() == ['5" disk', "big", '3" disk']


def test_random_numbers_survive_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "FIRST_BLOCK_BYTES", 500)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5000)
    values = np.random.default_rng(0).lognormal(0, 8, (500, 3))
    frame = pl.DataFrame(values, schema=["a", "b", "c"]).with_columns(y=pl.int_range(500) % 3)
    for options in ({}, {"separator": ";", "decimal_comma": True}):
        frame.write_csv(tmp_path / "t.csv", **options)
        table = read_table(tmp_path / "t.csv", label="y")
        np.testing.assert_array_equal(table.contexts.to_numpy(), values)
        np.testing.assert_array_equal(table.labels, np.arange(500) % 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("Oslo", "Tromsø").encode("latin-1"), "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "unfinished gzip"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\3\4 and no more", "not a readable spreadsheet"),
        (b"action,action,reward\na,b,1\n", "more than once"),
    ],
)
def test_a_broken_file_gets_one_message(save, content, message):
    with pytest.raises(ValueError, match=message):
        read_log(save(content))


def test_a_workbook_with_numbers_typed_as_text(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["reward", "0,5", "20.000", 1.234, 1.5e-7])
        sheet.write_column(0, 1, ["action", *"abab"])
    rewards = next(iter(read_log(tmp_path / "log.xlsx"))).rewards
    assert rewards.tolist() == [0.5, 20000, 1.234, 1.5e-7]
