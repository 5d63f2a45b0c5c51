import itertools
import warnings
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from offline.made_logs import ACTIONS, SKEWED, batch, best, covers, frame, log
from scipy.stats import beta

import feint
from feint.formats import Log, Offer
from feint.offline.contexts import each_context
from feint.offline.reward_model import RewardModel
from feint.offline.rows import Layout, Rows
from feint.offline.tally import Sample, Tally

ESTIMATORS = ["auto", "ips", "snips", "dm", "dr"]


def ends(result):
    return np.array([result.value, result.low, result.high])


@pytest.mark.parametrize("estimator", ["ips", "auto"])
@pytest.mark.parametrize("seed", [None, 0, 1])
def test_estimates_are_unbiased_in_any_row_order(estimator, seed):
    rows = [
        {"action": action, "reward": 2 if action in "ab" else -2, "probability": 0.25}
        for action in "abcd"
        for _ in range(100)
    ]
    if seed is not None:
        np.random.default_rng(seed).shuffle(rows)
    within = 1e-12 if estimator == "ips" else 1e-3
    uniform = feint.evaluate(rows, lambda _, offer: dict.fromkeys(offer, 0.25), estimator=estimator)
    assert uniform.value == pytest.approx(0, abs=within)
    assert feint.evaluate(rows, "a", estimator=estimator).value == pytest.approx(2, abs=within)


def test_ips_and_snips_match_their_formulas():
    rows = frame(logger=SKEWED).with_columns(pl.col("reward") * 7 - 2)
    matched = rows["action"].to_numpy() == np.array(ACTIONS)[rows["segment"]]
    weights, rewards = matched / rows["probability"].to_numpy(), rows["reward"].to_numpy()
    ips, snips = (feint.evaluate(rows, best, estimator=name) for name in ("ips", "snips"))
    assert ips.value == pytest.approx(np.mean(weights * rewards))
    assert snips.value == pytest.approx(weights @ rewards / weights.sum())
    assert snips.lift == pytest.approx(snips.value - rewards.mean())
    assert snips.effective_rows == pytest.approx(weights.sum() ** 2 / (weights @ weights))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator_finds_the_truth(estimator):
    result = feint.evaluate(frame(20_000, logger=SKEWED), best, estimator=estimator)
    assert covers(result, 0.65) and result.high - result.low < 0.12
    assert result.lift_low <= 0.65 - 0.23 <= result.lift_high


@pytest.mark.parametrize("clicks", [0, 1, 5, 300, 1000])
def test_equal_weights_give_the_clopper_pearson_interval(clicks):
    rows = [{"action": "a", "reward": int(i < clicks), "probability": 1} for i in range(1000)]
    result = feint.evaluate(rows, "a")
    exact = (
        np.nan_to_num(beta.ppf(0.025, clicks, 1001 - clicks)),
        np.nan_to_num(beta.ppf(0.975, clicks + 1, 1000 - clicks), nan=1),
    )
    assert (result.low, result.high) == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e150, 0), (3, 1e6), (5, -40)])
def test_units_do_not_matter(scale, shift):
    rows = frame(logger=SKEWED).with_columns(pl.col("reward") * 2 - 1)
    moved = rows.with_columns(pl.col("reward") * scale + shift)
    assert (ends(feint.evaluate(moved, best)) - shift) / scale == pytest.approx(
        ends(feint.evaluate(rows, best)), abs=1e-6
    )


def test_every_form_of_a_policy_agrees():
    rows = frame(logger=SKEWED)
    thirds = dict.fromkeys(ACTIONS, 1 / 3)
    for same in (
        ["b", {"b": 1}, lambda *_: "b", lambda *_: np.str_("b"), lambda *_: {"b": 1, "z": 0}],
        ["uniform", thirds, lambda *_: thirds, feint.Bandit(explorer="uniform")],
    ):
        first, *others = (ends(feint.evaluate(rows, each, estimator="snips")) for each in same)
        assert np.allclose(others, first)


def test_a_policy_may_reuse_its_mapping():
    answer = {}

    def reusing(context, actions):
        answer.clear()
        answer[best(context, actions)] = 1.0
        return answer

    assert feint.evaluate(frame(), reusing) == feint.evaluate(frame(), best)


def test_batches_and_kinds_of_context_agree():
    rows = frame(logger=SKEWED, continuous=True)
    whole = ends(feint.evaluate(rows, "a", estimator="dr"))
    pieces = Log([batch(rows[:700]), batch(rows[700:])])
    for source in (pieces, rows.to_dicts()):
        assert ends(feint.evaluate(source, "a", estimator="dr")) == pytest.approx(whole, abs=1e-5)


@pytest.mark.parametrize("more", [{}, {"on": date(2020, 1, 2)}, {'"': 1}, {"\\": 1}, {"\n": 1}])
def test_a_policy_gets_the_rows_of_a_frame_as_they_are(more):
    columns = {"a b": [1, None], "": [0.5, float("inf")], "^é$": ["x", None], "_0": [True, False]}
    contexts = pl.DataFrame(columns | more)
    assert list(each_context(contexts)) == contexts.to_dicts()


def test_a_model_reads_nested_contexts_and_bears_unreadable_ones():
    rows = frame(3000)
    contexts = [{"user": {"tags": ["xy"[segment]]}} for segment in rows["segment"]]
    contexts[5], contexts[6] = {"user": object()}, {"age": float("inf")}
    nested = feint.evaluate(Log([replace(batch(rows), contexts=contexts)]), "b")
    assert nested.estimator == "dr"
    assert ends(nested) == pytest.approx(ends(feint.evaluate(log(rows), "b")), abs=0.005)


def test_a_policy_may_mix_actions_and_mappings_over_many_rows():
    rows, calls = frame(20_000), itertools.count()

    def mixed(context, actions):
        action, call = best(context, actions), next(calls)
        return {action: 1} if 9000 < call < 15_000 and call % 3 else np.str_(action)

    assert ends(feint.evaluate(rows, mixed)) == pytest.approx(ends(feint.evaluate(rows, best)))
    assert next(calls) == len(rows)


def test_a_policy_sees_each_rows_offer_and_its_features():
    rows = frame(300)
    offers = [
        Offer([action, "z"], [{"price": 1}, {"price": 2}]) for action in rows["action"].to_list()
    ]
    source = log(rows.with_columns(probability=1.0), offers=offers)
    result = feint.evaluate(
        source, lambda _, offer: min(offer, key=lambda a: offer.features[a]["price"])
    )
    assert (result.value, result.unsupported) == pytest.approx((rows["reward"].mean(), 0), abs=0.02)


def test_a_model_narrows_the_interval_where_the_context_tells():
    rng = np.random.default_rng(0)
    wealth = rng.normal(size=2000)
    rows = frame().with_columns(wealth=wealth)
    rows = rows.with_columns(reward=pl.col("reward") + 2 * pl.col("wealth"))
    auto, snips = (feint.evaluate(rows, "a", estimator=name) for name in ("auto", "snips"))
    assert auto.estimator == "dr"
    assert auto.lift_high - auto.lift_low < (snips.lift_high - snips.lift_low) * 0.6


@pytest.mark.parametrize("cross_fit", [False, True])
def test_the_model_never_scores_a_row_that_it_was_fitted_on(cross_fit):
    rows = frame(600, continuous=True)

    def predictions(reward):
        changed = Rows(batch(rows), Layout.of(batch(rows), len(rows)))
        changed.rewards[300] = reward
        return RewardModel(changed, cross_fit).predicted

    moved = ~np.isclose(predictions(0), predictions(50), atol=1e-6)
    assert not moved[300] and moved[-100:].any()
    assert moved[:300].any() == cross_fit


@pytest.mark.parametrize("thinned", [False, True])
def test_the_tally_matches_moments_taken_directly(thinned):
    rng = np.random.default_rng(0)
    weights, rewards, predicted, expected, blind, counts = rng.random((6, 40_000))
    counts = counts + 1 if thinned else 1.0
    tally = Tally().add(Sample(weights, rewards, predicted, expected, blind, counts))
    mix = rng.normal(size=5)
    terms = expected + weights * (rewards - predicted)
    values = mix @ [np.ones(40_000), terms, 1 - blind - weights, blind, rewards]
    mean = np.average(values, weights=counts * np.ones(40_000))
    deviations = counts * (values - mean)
    assert tally.mean(mix) == pytest.approx(mean)
    assert tally.central_sums(mix) == pytest.approx([np.sum(deviations**p) for p in (2, 3)])
    assert tally.heaviest == pytest.approx(np.sort(weights * counts)[:-257:-1])


@pytest.mark.parametrize("rate", [0.005, 0.5])
def test_intervals_cover_under_large_weights(rate):
    logger, rates = np.array([[0.02, 0.49, 0.49], [0.9, 0.05, 0.05]]), np.full((2, 3), rate)
    results = [feint.evaluate(log(frame(1500, seed, logger, rates)), "a") for seed in range(150)]
    assert np.mean([covers(result, rate) for result in results]) >= 0.94
    assert np.mean([result.lift_low <= 0 <= result.lift_high for result in results]) >= 0.94


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("z", "'z', which is not among"),
        (lambda *_: "z", "row 1: the policy chose 'z'"),
        (lambda *_: None, "returned None"),
        (lambda *_: [0.2, 0.3, 0.5], "must return an action"),
        (lambda *_: {"a": "1"}, "must return an action"),
        (lambda *_: {}, "sum to 0"),
        (lambda *_: {"a": 0.5, "b": 0.6}, "sum to 1.1"),
        (lambda *_: {"a": 1.5, "b": -0.5}, "0 or more"),
        (lambda *_: {"a": float("nan")}, "sum to nan"),
        ({"a": 0.5, "z": 0.5}, "chose 'z'"),
        (1.5, "must be an action"),
        (feint.Bandit(["x", "y"], explorer="uniform"), "share no action"),
    ],
)
def test_a_bad_policy_is_refused(policy, message):
    with pytest.raises((ValueError, TypeError), match=message):
        feint.evaluate(frame(50), policy)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (frame(0), {}, "no rows|empty"),
        (Log([]), {}, "no rows"),
        (frame(1), {}, "one usable row"),
        (frame(50), {"estimator": "best"}, "'best'. Use one of auto"),
        (frame(50), {"reward_range": (0, 0.5)}, "run from 0 to 1"),
    ],
)
def test_a_bad_log_or_option_is_refused(source, options, message):
    with pytest.raises(ValueError, match=message):
        feint.evaluate(source, "uniform", **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1:2:0.5 | x\n2:-1:0.25 | x\n1:0:0.8 | y\n", -(2 / 0.5 - 1 / 0.25) / 2 / 3),
        ("0:1:0.5 | a\n| b\n\n| a\n| b\n0:3:0.2 | c\n", -(1 / 0.5 / 2 + 3 / 0.2 / 3) / 2),
    ],
)
def test_ips_on_vowpal_wabbit_logs_counts_each_events_actions(text, expected, tmp_path):
    (tmp_path / "log.vw").write_text(text)
    result = feint.evaluate(tmp_path / "log.vw", "uniform", estimator="ips")
    assert result.value == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(40))
def test_any_small_log_gives_ordered_finite_ends(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([2, 3, 10, 150])
    rewards = rng.choice(rng.choice([0, 1, -1, 1e-12, 7.5, 1e100], 2), size)
    rows = frame(size, seed).with_columns(
        reward=rewards,
        probability=rng.choice(rng.choice([1e-200, 0.01, 0.5, 1], 2), size),
        odd=rng.choice([np.nan, 0, 1e300], size),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        policy = rng.choice(["uniform", rows["action"][0]]).item()
        result = feint.evaluate(rows, policy, estimator=ESTIMATORS[seed % 5])
    assert -np.inf < result.low <= result.value <= result.high < np.inf
    assert -np.inf < result.lift_low <= result.lift <= result.lift_high < np.inf
    assert result.low < result.high


def test_evaluate_takes_the_options_of_read_log():
    rows = frame()
    renamed = rows.drop("probability").rename({"reward": "clicked"})
    judged = feint.evaluate(renamed, "a", reward="clicked", probability=1 / 3)
    assert judged.value == pytest.approx(feint.evaluate(rows, "a").value)


def test_an_interval_that_reaches_far_to_one_side_still_shows_its_value():
    lopsided = replace(feint.evaluate(frame(), "a"), value=1.29, low=0.36, high=137.75)
    assert str(lopsided).startswith("value 1.3 (0.4 to 137.8)")
