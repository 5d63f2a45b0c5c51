"""Whole pages and continuous actions, against values worked out exactly."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from offline.made_logs import covers

import feint
from feint.formats import Batch, Log
from feint.formats.batch import Event
from feint.offline.survey import survey

ITEMS = list("abcd")
APPEAL, TASTE = np.array([0.6, 0.4, 0.2, 0.1]), np.array([0.1, 0.2, 0.3, 0.4])


def click_rates(page):
    """An appealing item draws attention from those below it."""
    appeal = APPEAL[list(page)]
    return appeal * np.cumprod(np.r_[1, 1 - appeal[:-1]])


def slot_chances(taste, page):
    own = taste[list(page)]
    return own / (taste.sum() - np.r_[0, own.cumsum()[:-1]])


def value_of(taste, first=None):
    pages = [page for page in permutations(range(4), 3) if first in (None, page[0])]
    chances = [slot_chances(taste, page).prod() for page in pages]
    return np.average([click_rates(page).sum() for page in pages], weights=chances)


def ranked(pages=6000, seed=0):
    rng, every = np.random.default_rng(seed), list(permutations(range(4), 3))
    chances = np.array([slot_chances(TASTE, page) for page in every])
    drawn = rng.choice(len(every), pages, p=chances.prod(axis=1))
    clicks = rng.random((pages, 3)) < np.array(list(map(click_rates, every)))[drawn]
    columns = np.array(every)[drawn].ravel(), 1.0 * clicks.ravel(), chances[drawn].ravel()
    return Batch(pl.DataFrame(height=3 * pages), ITEMS, *columns, slots=np.tile([0, 1, 2], pages))


@pytest.mark.parametrize(
    ("policy", "truth"),
    [
        ("uniform", value_of(np.ones(4))),
        (list("dbc"), click_rates([3, 1, 2]).sum()),
        (lambda _, offer: "dbc"[offer.slot], click_rates([3, 1, 2]).sum()),
        (dict(zip(ITEMS, TASTE[::-1], strict=True)), value_of(TASTE[::-1])),
        ("a", value_of(TASTE, first=0)),
        (feint.Bandit(ITEMS, explorer="uniform"), value_of(np.ones(4))),
    ],
    ids=["uniform", "list", "function", "mapping", "action", "bandit"],
)
def test_a_whole_page_is_estimated_where_slots_affect_each_other(policy, truth):
    source = ranked(1500 if isinstance(policy, feint.Bandit) else 6000)
    result = feint.evaluate(Log([source]), policy, full_support=True)
    assert covers(result, truth) and result.high - result.low < 0.45
    assert result.lift_low <= truth - value_of(TASTE) <= result.lift_high
    assert sum(slot.value for slot in result.slots) == pytest.approx(result.value)
    assert result.logged == pytest.approx(3 * source.rewards.mean())


def test_ips_on_pages_is_the_sum_of_products_of_weights():
    source = ranked(500)
    result = feint.evaluate(Log([source]), "uniform", estimator="ips")
    weights = (1 / np.array([4, 3, 2]) / source.probabilities.reshape(-1, 3)).cumprod(axis=1)
    assert result.value == pytest.approx(weights.ravel() @ source.rewards / 500)


def test_page_ids_gather_rows_from_any_order_and_a_page_with_a_hole_stops_there():
    source = replace(ranked(400), pages=[f"page {row // 3}" for row in range(1200)])
    shuffled = source.take(np.random.default_rng(0).permutation(1200))
    whole, gathered = (
        feint.evaluate(Log([b]), "uniform", estimator="snips") for b in (source, shuffled)
    )
    assert (gathered.value, gathered.high) == pytest.approx((whole.value, whole.high))
    holed = feint.evaluate(Log([source.take(np.delete(np.arange(1200), 4))]), "uniform")
    assert holed.rows == 1198 and "Left out 1 of 1,199" in holed.notes[-2]


def test_slots_that_are_not_logged_together_give_the_first_slot_alone():
    source = ranked(400).take(np.random.default_rng(0).permutation(1200))
    result = feint.evaluate(Log([source]), "a")
    assert result.rows == 400 and not result.slots and covers(result, 0.6)


def test_a_survey_of_pages_finds_the_item_to_put_first():
    found = survey(Log([ranked(20_000)]), full_support=True)
    first = next(each for each in found.findings if each.name == "always a first")
    assert first.verdict == "better" and "more a page" in found.conclusion


@pytest.mark.parametrize("context", [{"sky": "sun"}, [1.0, 2.0], None])
def test_a_bandit_is_asked_about_each_slot_as_rank_asks_it(context):
    bandit = feint.Bandit(ITEMS, explorer="epsilon-greedy:epsilon=0.5", seed=0)
    for _ in range(200):
        for decision in bandit.rank(context, 3):
            bandit.learn(decision, decision.action == "dbc"[decision.slot])
    shown = [decision for _ in range(100) for decision in bandit.rank(context, 3)]
    events = [
        Event(context, d.action, n % 2, d.probability, slot=d.slot) for n, d in enumerate(shown)
    ]
    result = feint.evaluate(Log([Batch.of(events)]), bandit, estimator="ips")
    assert result.largest_weight == pytest.approx(1) and result.value == pytest.approx(1.5)


def test_a_slate_gets_the_pseudo_inverse_estimate():
    rng = np.random.default_rng(0)
    chosen = rng.integers(4, size=(4000, 3))
    rewards = 1.0 * (rng.random(4000) < APPEAL[chosen].mean(axis=1))
    columns = chosen.ravel(), rewards.repeat(3), np.full(12_000, 0.25)
    slots = np.tile([0, 1, 2], 4000)
    source = Log([Batch(pl.DataFrame(height=12_000), ITEMS, *columns, slots=slots, slate=True)])
    result = feint.evaluate(source, lambda *_: "a", estimator="ips")
    assert result.value == pytest.approx(np.mean((4 * (chosen == 0).sum(axis=1) - 2) * rewards))
    assert covers(result, 0.6) and result.logged == pytest.approx(rewards.mean())


def priced(rows=20_000, seed=0, low=10.0):
    """Prices from `low` to 50 are drawn with a rising density. Sales fall as the price rises."""
    rng = np.random.default_rng(seed)
    prices = np.sqrt(rng.uniform(low**2, 50**2, rows))
    sold = rng.random(rows) < 1 - prices / 60
    columns = np.arange(rows), sold * prices, 2 * prices / (50**2 - low**2)
    contexts = pl.DataFrame({"rich": rng.integers(2, size=rows)})
    return Batch(contexts, prices.tolist(), *columns, interval=(10.0, 50.0))


@pytest.mark.parametrize(
    ("policy", "truth"),
    [
        (30, 15.0),
        ("uniform", 30 - (50**3 - 10**3) / 3 / 40 / 60),
        (lambda context, _: 45.0 if context["rich"] else 15.0, 11.25),
    ],
)
def test_continuous_actions_are_estimated(policy, truth):
    result = feint.evaluate(Log([priced()]), policy, full_support=True)
    assert covers(result, truth) and result.high - result.low < 5


def test_a_bandwidth_gives_the_value_of_an_even_draw_from_its_window():
    result = feint.evaluate(Log([priced(50_000)]), 50, bandwidth=15, full_support=True)
    assert covers(result, 42.5 - (50**3 - 35**3) / 3 / 15 / 60) and not covers(result, 50 / 6)
    assert "within 15 of" in result.notes[-1]


def test_the_default_window_narrows_at_an_end_of_the_range():
    rows = [{"action": at, "reward": at, "probability": 1} for at in np.linspace(0, 1, 1000)]
    log = feint.read_log(rows, actions=feint.Range(0, 1))
    values = [feint.evaluate(log, at).value for at in (0, 0.03, 0.5)]
    assert values == pytest.approx([0.0125, 0.03, 0.5], abs=0.001)


def test_a_part_of_the_range_that_was_never_tried_could_earn_anything():
    result = feint.evaluate(Log([priced(low=30.0)]), "uniform")
    assert result.unsupported == pytest.approx(0.5, abs=0.01) and result.high - result.low > 20


def test_probabilities_that_are_not_densities_are_detected():
    source = priced()
    with pytest.warns(UserWarning, match="not densities"):
        feint.evaluate(Log([replace(source, probabilities=source.probabilities / 2)]), 30)


@pytest.mark.parametrize(
    ("source", "policy", "options", "message"),
    [
        (priced(50), 70, {}, "chose 70, but the log's actions are numbers from 10 to 50"),
        (priced(50), lambda *_: "cheap", {}, "row 1: the policy chose 'cheap'"),
        (priced(50), 30, {"bandwidth": -1}, "bandwidth is -1"),
        (priced(50), 30, {"estimator": "dr"}, "Use auto, snips or ips"),
        (priced(50), 30, {"estimate_probabilities": True}, "continuous actions"),
        (ranked(50), "a", {"bandwidth": 1}, "for continuous actions"),
        (ranked(50), ["a", "z"], {}, "chose 'z'"),
    ],
)
def test_bad_input_is_named(source, policy, options, message):
    with pytest.raises(ValueError, match=message):
        feint.evaluate(Log([source]), policy, **options)
