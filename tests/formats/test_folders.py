"""A log as a warehouse writes it: many files, in partitions."""

import pickle

import cloudpickle
import numpy as np
import polars as pl
import pytest

import feint
from feint.formats import read_log, read_table
from feint.formats.joining import joined

ROWS = pl.DataFrame(
    {
        "day": ["2025-01-02"] * 4 + ["2025-01-01"] * 4,
        "shop": [7, 7, 10, None] * 2,
        "size": np.arange(8) / 2,
        "action": ["a", "b/c"] * 4,
        "reward": np.arange(8.0),
    }
)
WRITERS = {"parquet": "write_parquet", "csv": "write_csv", "jsonl": "write_ndjson"}


def warehouse(folder, suffix="parquet", keys=("day", "shop", "action")):
    for values, rows in ROWS.group_by(keys):
        texts = [str("__HIVE_DEFAULT_PARTITION__" if v is None else v) for v in values]
        inner = folder.joinpath(
            *(f"{k}={t.replace('/', '%2F')}" for k, t in zip(keys, texts, strict=True))
        )
        inner.mkdir(parents=True)
        getattr(rows.drop(keys), WRITERS[suffix])(inner / f"part-0.{suffix}")
        getattr(rows.drop(keys).clear(), WRITERS[suffix])(inner / f"part-1.{suffix}")
        (inner / f".part-0.{suffix}.crc").write_text("checksum")
    (folder / "_SUCCESS").write_text("done")
    (folder / "_temporary").mkdir()
    (folder / "_temporary" / f"part-9.{suffix}").write_text("unfinished")
    return folder


def rows_of(log):
    batch = joined(list(log))
    contexts = batch.contexts if isinstance(batch.contexts, list) else batch.contexts.to_dicts()
    rows = [
        contexts[n] | {"action": batch.action(n), "reward": batch.rewards[n]}
        for n in range(len(batch))
    ]
    return sorted(rows, key=lambda row: row["reward"])


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_folder_and_a_glob_give_the_table_that_was_written(tmp_path, suffix):
    folder = warehouse(tmp_path / "lr=0.1", suffix)
    for source in (folder, f"{folder}/**/*.{suffix}", f"{folder}/day=*", f"{folder}/**"):
        assert rows_of(read_log(source)) == ROWS.to_dicts()
    assert rows_of(read_log(f"{folder}/day=*-02")) == ROWS[:4].to_dicts()
    assert len(read_table(folder, label="action")) == 8


def test_as_polars_writes_it(tmp_path):
    ROWS.write_parquet(tmp_path / "log", partition_by=["day", "action"], mkdir=True)
    assert rows_of(read_log(tmp_path / "log")) == ROWS.to_dicts()
    assert feint.Bandit(explorer="greedy").fit(tmp_path / "log", time="day").rounds == 8


def test_the_parts_can_be_read_elsewhere_and_make_up_the_log(tmp_path):
    (tmp_path / "0.csv").write_text("zip,at,action,reward\nN1,1,x,0\nN2,1,14,1\n")
    (tmp_path / "1.csv").write_text("at,reward,action,zip\n0,2,14,501\n")
    log = read_log(tmp_path, slot="at")
    first, second = (pickle.loads(cloudpickle.dumps(part)) for part in log.parts)
    assert rows_of(second) == [{"zip": "501", "action": "14", "reward": 2}]
    assert [*rows_of(first), *rows_of(second)] == rows_of(log)
    assert [batch.slots.tolist() for batch in first] == [[1, 1]]
    (whole,) = read_log(tmp_path / "0.csv").parts
    assert len(rows_of(pickle.loads(cloudpickle.dumps(whole)))) == 2


def test_vowpal_wabbit_files_share_their_actions(tmp_path):
    (tmp_path / "0.vw").write_text("1:0:0.5 | a\n")
    (tmp_path / "1.vw").write_text("3:0:0.5 | a\n")
    parts = pickle.loads(cloudpickle.dumps(read_log(tmp_path).parts))
    assert [batch.offers.actions for part in parts for batch in part] == [[1, 2, 3]] * 2


def test_an_error_names_its_own_file(tmp_path):
    for name, size in (("a", 1), ("b", "inf"), ("c", 2)):
        (tmp_path / f"{name}.csv").write_text(f"size,action,reward\n1,x,1\n{size},x,0\n")
    with pytest.raises(ValueError, match=r"b\.csv line 3: .*'size' is inf"):
        feint.Bandit(explorer="greedy").fit(tmp_path)


def test_what_cannot_be_one_log_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"\*\.csv"):
        read_log(tmp_path / "*.csv")
    ROWS.write_parquet(tmp_path / "one [1].parquet")
    assert len(rows_of(read_log(tmp_path / "one [1].parquet"))) == 8
    ROWS.write_csv(tmp_path / "two.csv")
    with pytest.raises(ValueError, match=r"several formats.*two\.csv.*glob"):
        read_log(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").write_text("{}")
    with pytest.raises(ValueError, match="Delta Lake"):
        read_log(tmp_path)
