"""What the encoder keeps gives nobody away, and still names what is common."""

import pickle
import random
import string

import numpy as np
import polars as pl
import pytest

import feint
from feint.features import entries
from feint.features.keys import feature_key
from feint.features.names import safe_name
from feint.features.units import LAST, MEAN, RUN_SUM


def learned(contexts, how="calls"):
    bandit = feint.Bandit([0, 1], explorer="epsilon-greedy", seed=0)
    rows = [c | {"action": t % 2, "reward": t % 3} for t, c in enumerate(contexts)]
    if how != "calls":
        return bandit.fit(pl.DataFrame(rows) if how == "frame" else rows)
    for context, row in zip(contexts, rows, strict=True):
        bandit.learn(bandit.decide(context), row["reward"])
    return bandit


def encoder_of(bandit):
    return bandit._driver.engine.turn.features


@pytest.mark.parametrize("how", ["calls", "rows", "frame"])
def test_returning_people_and_their_sentences_are_not_named(how):
    rng = random.Random(0)
    handles = ["".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(400)]
    contexts = [
        {
            "who": handles[n],  # Only its rarity shows that this is an identifier.
            "customerId": handles[n % 4],
            "contact": f"{handles[n % 5]}@example.com",
            "line": f"555-010{n % 6}",
            "note": f"Please ask {handles[n]} or {handles[n % 3]}@example.com",
            "said": "It hurts when I breathe in",
            "city": ["New York", "Oslo"][n % 2],
        }
        for n in [*[7] * 10, *rng.choices(range(400), k=4000)]
    ]
    bandit = learned(contexts, how)
    saved = bandit.to_bytes()
    assert [handle for handle in handles if handle.encode() in saved] == []
    assert b"555-01" not in saved
    assert b"hurts when" not in saved
    assert {"city=New York", "city=Oslo", "note~please"} <= set(encoder_of(bandit).names)


@pytest.mark.parametrize(
    ("key", "category", "named"),
    [
        *((key, "ann", False) for key in ("user", "a.userId", "E-mail", "first_name", "name")),
        *((key, "ann", True) for key in ("user.city", "user_type", "paid", "city_name", "zip")),
        *(("x", value, False) for value in ("user17", "a3f9c2be", "10.0.0.1", "Call me now!")),
        *(("x", value, True) for value in ("18-24", "2024", "iOS 17.2", "Married-civ-spouse")),
    ],
)
def test_which_categories_are_named(key, category, named):
    assert safe_name(key, category) == f"{key}={category if named else '…'}"


@pytest.mark.parametrize("rounds", [1, 2, 3, 5, 8, 300])
@pytest.mark.parametrize("people", [1, 300])
def test_no_long_number_is_kept_or_can_be_added_up(rounds, people):
    rng = random.Random(rounds)
    phones = rng.choices([rng.randrange(10**9, 10**10) for _ in range(people)], k=rounds)
    scaler = encoder_of(learned([{"phone": phone} for phone in phones])).scaler
    kept = np.r_[scaler.scales[1], scaler.windows[1], scaler.trends[1], scaler.scales[1, 4] ** 0.5]
    logs = scaler.units.logs[1]
    kept = np.r_[kept, np.exp(logs[MEAN] + np.r_[0, logs[RUN_SUM], logs[LAST]])]
    sums = np.r_[kept[:, None] + kept, kept[:, None] - kept].ravel()
    assert np.abs(sums[:, None] - phones).min() > 100


def test_no_measurement_is_kept_and_no_hash_of_a_key_seen_once():
    rng = random.Random(0)
    contexts = [{"weight": rng.gauss(70, 9), "request": f"r{t}"} for t in range(200)]
    saved = pickle.dumps(encoder_of(learned(contexts)))
    assert not any(np.float64(context["weight"]).tobytes() in saved for context in contexts)
    hashes = [feature_key(*next(entries({"request": c["request"]}))[1:]) for c in contexts]
    assert not any(np.int64(one).tobytes() in saved for one in hashes[16:])
