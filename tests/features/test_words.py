"""Texts as words: the compiled splitter against regular expressions, and through every path."""

import random
import re
import unicodedata

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feint
from feint.features import MAX_FEATURES, entries, read_block, read_context, read_rows
from feint.features.words import MAX_TEXT_BYTES, words_of

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
texts = st.text("aB7 é\u0301\n,'@東京のไม้😀ßЯ", max_size=12) | st.text(max_size=12)


def words(text):
    return sorted(words_of(text).values())


def present(row):
    pairs = zip(memoryview(row[0]).cast("q"), memoryview(row[1]).cast("d"), strict=True)
    return [(key, value) for key, value in pairs if value == value]


@quick
@given(st.text("abAB019 \t,.'-_@", max_size=30))
def test_ascii_is_split_as_a_regular_expression_splits_it(text):
    bare = text.lower().replace("'", "")
    is_text = re.search(r"[a-z0-9].*\s.*[a-z0-9]", bare) and re.search("[a-z]", bare)
    assert words(text) == (sorted(set(re.findall("[a-z0-9]+", bare))) if is_text else [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t STOP, don't!", "dont stop"),
        ("Große Straße", "grosse strasse"),
        ("ПРИВЕТ, мир!", "привет мир"),
        ("«Καλή μέρα»", "καλή μέρα"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("مرحبا، بالعالم", "مرحبا بالعالم"),
        ("안녕 세상", "안녕 세상"),
        ("我爱北京。好", "我爱 爱北 北京 好"),
        ("iPhoneが好き", "iphone が好 好き"),
        ("ｶﾞｲﾄﾞ", "ガイ イド"),
        ("น้ำดี", "น้ำ ำดี".replace("ำ", "\u0e4d\u0e32")),
        ("ＦＵＬＬ\u3000ｗｉｄｔｈ", "full width"),  # noqa: RUF001
        ("no\u00a0break", "no break"),
        ("love it❤️😀", "love it ❤ 😀"),
    ],
)
def test_any_script(text, expected):
    assert words(text) == words(unicodedata.normalize("NFD", text)) == sorted(expected.split())


@pytest.mark.parametrize(
    "text",
    [
        *("", " ", "word", " padded-id ", "Zürich", "東京", "sku_17-B", "red,green", "😀😀"),
        *("123e4567-e89b-12d3-a456-426614174000", "ann.lee@example.com", "张三丰@例子.com"),
        *("https://example.com/a-b?c=d", "https://example.jp/東京都", "用户名_17"),
        *("2024-05-01 12:00:00", "+1 415 555 0100"),
    ],
)
def test_what_is_not_a_text_stays_one_category(text):
    assert len(present(read_context({"x": text}))) == 1


def test_a_text_is_its_category_and_its_words():
    found = {name: (key, code) for name, key, code in entries({"city": "New York", "tag": "new"})}
    assert list(found) == ["city=New York", "city~new", "city~york", "tag=new"]
    assert found["city~new"][0] == found["city~york"][0] != found["city=New York"][0]
    assert found["city~new"][1] == found["tag=new"][1]


@quick
@given(st.lists(st.tuples(texts | st.none(), st.integers(0, 9), texts), min_size=1, max_size=5))
def test_every_path_gives_the_same_entries(rows):
    contexts = [dict(zip("abc", row, strict=True)) for row in rows]
    frame = pl.DataFrame(contexts, {"a": pl.String, "b": pl.Int64, "c": pl.Categorical})
    blocks = read_block(frame), read_block(contexts)
    paths = [read_rows(source) for source in (contexts, frame, pd.DataFrame(contexts))]
    paths += [list(map(block.row, range(len(rows)))) for block in blocks]
    expected = [sorted({entry[1:] for entry in entries(context)}) for context in contexts]
    assert [present(read_context(context)) for context in contexts] == expected
    for path in paths:
        assert list(map(present, path)) == expected


def test_a_frame_of_many_long_texts_in_characters_never_met():
    rows = [{"t": " ".join(f"{chr(0xA500 + n)}{i}" for i in range(300))} for n in range(200)]
    block = read_block(pl.DataFrame(rows))
    assert [block.row(at)[:2] for at in range(200)] == [read_context(row)[:2] for row in rows]


@pytest.mark.parametrize("filler", ["w{} ", "語{}", "😀a{} ", "ﷺ㌀{} "])
def test_a_long_text_is_read_at_both_ends(filler):
    found = words("first " + "".join(map(filler.format, range(50_000))) + " last")
    assert {"first", "last"} <= set(found)
    assert 100 < len(found) < MAX_TEXT_BYTES / 2


def test_words_never_take_a_context_past_the_limit():
    context = {f"k{n}": f"a{n} b" for n in range(MAX_FEATURES // 2)}
    assert len(present(read_context(context))) == len(context)


@pytest.mark.parametrize(
    ("hints", "joint"), [(("Solve,", "rhyme!"), " "), (("方程", "诗歌"), "")], ids=["en", "zh"]
)
def test_a_bandit_learns_from_words_and_names_them(hints, joint):
    bandit, rng, right = (
        feint.Bandit([0, 1], explorer="epsilon-greedy", seed=0),
        random.Random(0),
        [],
    )
    fillers = [f"filler{chr(97 + n)}" if joint else chr(0x4E00 + n) for n in range(26)]
    for _ in range(1000):
        topic = rng.randrange(2)
        parts = [*rng.sample(fillers, 3), hints[topic], *rng.sample(fillers, 3)]
        decision = bandit.decide({"prompt": joint.join(parts)})
        right.append(decision.action == topic)
        bandit.learn(decision, right[-1])
    assert sum(right[-300:]) > 280
    named = {one.name for one in bandit.summary().features[:2]}
    assert named == {f"prompt~{hint.lower().strip(',!')}" for hint in hints}


def test_an_action_never_seen_is_placed_by_its_words():
    bandit, rng = feint.Bandit(explorer="linucb", seed=0), random.Random(0)

    def offer(t):
        return {f"{t}{word}": {"title": f"Story {t}: {word} inside"} for word in ("Free", "Tax")}

    for t in range(300):
        decision = bandit.decide({}, offer(t))
        bandit.learn(decision, rng.random() < (0.8 if "Free" in decision.action else 0.2))
    assert all("Free" in bandit.decide({}, offer(-t), explore=False).action for t in range(1, 9))
