"""Logs on which plain reweighting gives a confident wrong answer."""

import json

import numpy as np
import polars as pl
import pytest
from offline.made_logs import ACTIONS, EVEN, RATES, SKEWED, best, covers, frame, log
from scipy.stats import beta

import feint
from feint.formats import Offer
from feint.offline.full_support import leaves_none_out

NEVER_B_FOR_ONES = np.array([[1 / 3, 1 / 3, 1 / 3], [0.5, 0, 0.5]])
DETERMINISTIC = np.array([[1.0, 0, 0], [0, 0, 1.0]])


def said(result, words):
    return any(words in note for note in result.notes)


@pytest.mark.parametrize("estimator", ["auto", "ips", "snips", "dm", "dr"])
@pytest.mark.parametrize("logger", [NEVER_B_FOR_ONES, DETERMINISTIC])
@pytest.mark.parametrize("hidden", [0.0, 1.0])
def test_choices_out_of_the_loggers_reach_widen_the_interval(estimator, logger, hidden):
    rates = np.array([[0.6, 0.2, 0.1], [0.1, hidden, 0.2]])
    source = log(frame(4000, 1, logger, rates), offers=Offer(ACTIONS))
    result = feint.evaluate(source, best, estimator=estimator)
    assert covers(result, (0.6 + hidden) / 2) and result.high - result.low > 0.5
    assert result.unsupported == pytest.approx(0.5, abs=0.05)
    assert said(result, "never or hardly ever")


@pytest.mark.parametrize("ruled_out", [(0, 0.12), (0.5, 0.62)])
@pytest.mark.parametrize("size", [3000, 40_000])
def test_a_rule_that_bars_an_action_is_found_in_the_context(ruled_out, size):
    rows = frame(size, logger=SKEWED, rates=np.full((2, 3), 0.02), continuous=True)
    barred = pl.col("age").is_between(*ruled_out)
    rest = 1 - pl.Series(SKEWED[rows["segment"], 0])
    rows = rows.with_columns(pl.col("probability") / pl.when(barred).then(rest).otherwise(1))
    rows = rows.filter(~barred | (pl.col("action") != "a"))
    result = feint.evaluate(rows, "a")
    share = rows.select(barred.mean()).item()
    assert result.unsupported == pytest.approx(share, abs=0.005) and result.high > share


def with_a_hidden_rule(seed, share, smooth):
    """In `share` of the rows, which no column marks, "a" is barred, and would always have paid."""
    rng, size = np.random.default_rng(seed), 2000
    chances = rng.dirichlet([8] * 3, size) if smooth else np.tile([0.1, 0.1, 0.8], (size, 1))
    chances[rng.random(size) < share, 0] = 0
    chances /= chances.sum(axis=1, keepdims=True)
    chosen = (rng.random((size, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    rows = {"action": np.array(ACTIONS)[chosen], "reward": 1.0 * (rng.random(size) < 0.01)}
    return log(pl.DataFrame(rows | {"probability": chances[np.arange(size), chosen]}))


@pytest.mark.parametrize("smooth", [False, True])
def test_a_small_barred_share_that_no_column_reveals_may_earn_anything(smooth):
    results = [feint.evaluate(with_a_hidden_rule(seed, 0.05, smooth), "a") for seed in range(100)]
    assert sum(covers(result, 0.05 + 0.95 * 0.01) for result in results) >= 94


@pytest.mark.parametrize("smooth", [False, True])
def test_support_is_proved_from_few_probabilities_or_else_taken_on_trust(smooth):
    source = with_a_hidden_rule(0, 0, smooth)
    wary, trusting = (feint.evaluate(source, "a", full_support=trust) for trust in (False, True))
    assert covers(trusting, 0.01) and not said(trusting, "full_support")
    assert (wary.high > 1.5 * trusting.high) == said(wary, "full_support") == smooth


@pytest.mark.parametrize(
    ("values", "actions", "proved"),
    [
        ([0.005, 0.955], 10, True),
        ([0.02, 0.08, 0.2, 0.7, 1.0], 4, True),
        ([0.017, 0.967], 3, True),
        ([0.25, 0.33], 4, False),
        ([0.1, 0.2, 0.3, 0.7], 3, False),
        ([0.1, 0.8, 0.63], 3, False),
        ([0.955], 10, False),
    ],
)
def test_the_proof_of_support(values, actions, proved):
    assert leaves_none_out(np.array(values), actions) == proved


def test_a_gap_that_leaves_no_sign_holds_one_actions_share():
    rng = np.random.default_rng(0)
    chances = rng.dirichlet([1.5] * 50, 5000)
    chosen = (rng.random((5000, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    columns = {"action": chosen, "reward": rng.random(5000) < 0.004}
    rows = pl.DataFrame(columns | {"probability": chances[np.arange(5000), chosen]})
    wary, trusting = (feint.evaluate(rows, "uniform", full_support=sure) for sure in (False, True))
    assert trusting.high < wary.high <= trusting.high + 1 / 50 + max(1 - wary.mean_weight, 0)


def test_a_gap_across_many_actions_is_covered():
    covered = 0
    for seed in range(50):
        rng = np.random.default_rng(seed)
        chances = rng.gamma(2, size=(2000, 40))
        chances[rng.random(2000) < 0.1, :20] = 0
        chances /= chances.sum(axis=1, keepdims=True)
        chosen = (rng.random((2000, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        columns = {"action": chosen, "reward": rng.random(2000) < 0.01}
        rows = pl.DataFrame(columns | {"probability": chances[np.arange(2000), chosen]})
        covered += covers(feint.evaluate(rows, "uniform"), 0.05 + 0.95 * 0.01)
    assert covered >= 45


@pytest.mark.parametrize("views", [500, 5_000_000])
def test_counted_clicks_get_the_interval_of_separate_decisions(views):
    totals = {"action": ["a", "b"], "reward": [views // 50, 7], "views": [views, views]}
    source = feint.read_log(pl.DataFrame(totals), count="views", probability=0.5)
    result = feint.evaluate(source, "b", estimator="snips")
    exact = beta.ppf(0.025, 7, views - 6), beta.ppf(0.975, 8, views - 7)
    assert (result.low, result.high) == pytest.approx(exact, rel=0.05)
    assert result.effective_rows == pytest.approx(views)


def test_no_rule_is_found_where_there_is_none():
    logs = (log(frame(1000, seed, SKEWED, continuous=True)) for seed in range(40))
    assert sum(feint.evaluate(source, "uniform").unsupported > 0 for source in logs) <= 1


def test_a_small_unsupported_share_is_exact_where_the_log_has_distributions():
    rows = frame(2000, logger=NEVER_B_FOR_ONES)
    stated = NEVER_B_FOR_ONES[rows["segment"]].tolist()
    result = feint.evaluate(
        log(rows, offers=Offer(ACTIONS), distributions=stated), {"a": 0.96, "b": 0.04}
    )
    assert result.unsupported == pytest.approx(0.04 * rows["segment"].mean())


def test_an_offered_action_that_was_never_taken_could_earn_anything():
    source = feint.read_log(frame(logger=SKEWED), actions=[*ACTIONS, "new"])
    result = feint.evaluate(source, "new")
    assert (result.low, result.high, result.unsupported) == pytest.approx((0, 1, 1))


def test_a_bandits_action_that_the_log_lacks_is_unsupported():
    bandit = feint.Bandit([*ACTIONS, "new"], explorer="uniform")
    assert feint.evaluate(frame(), bandit).unsupported == pytest.approx(0.25)


@pytest.mark.parametrize("estimator", ["auto", "ips", "snips", "dm", "dr"])
@pytest.mark.parametrize("others", [0.0, 0.1])
def test_no_clicks_is_not_proof_of_none(estimator, others):
    rows = frame(300, rates=np.array([[0, others, others]] * 2))
    result = feint.evaluate(rows, "a", estimator=estimator)
    assert result.high > 3 / result.effective_rows and result.low <= 0.001


@pytest.mark.parametrize(
    ("logger", "claimed"),
    [([0.6, 0.3, 0.1], 1 / 3), ([1 / 3] * 3, 0.1), ([1 / 3] * 3, 0.8)],
)
def test_false_probabilities_are_detected(logger, claimed):
    rows = frame(logger=np.array([logger] * 2)).with_columns(probability=claimed)
    with pytest.warns(UserWarning, match="probabilities disagree"):
        result = feint.evaluate(rows, best)
    assert (result.low, result.high) == pytest.approx((0, 1))


@pytest.mark.parametrize("logger", [EVEN, SKEWED, np.array([[0.98, 0.01, 0.01]] * 2)])
@pytest.mark.parametrize("rows", [100, 50_000])
def test_true_probabilities_pass_even_when_rounded(logger, rows):
    rounded = frame(rows, logger=logger).with_columns(pl.col("probability").round(2))
    assert not said(feint.evaluate(rounded, "a"), "disagree")


def test_a_rarely_offered_action_may_be_drawn_every_time():
    rare = pl.DataFrame({"segment": [0] * 10, "action": "c", "reward": 0.0, "probability": 0.6})
    usual = frame(300, logger=np.array([[0.5, 0.5, 0]] * 2))
    offers = [Offer(["a", "c"])] * 10 + [Offer(["a", "b"])] * 300
    assert not said(feint.evaluate(log(pl.concat([rare, usual]), offers=offers), "a"), "disagree")


@pytest.mark.parametrize(
    ("column", "words"), [("slots", "later slots"), ("randomised", "apprentice")]
)
def test_rows_that_cannot_be_reweighted_are_left_out(column, words):
    usable = np.arange(3000) % 3 == 0
    rows = frame(3000).with_columns(pl.col("reward") + 100 * ~usable)
    source = log(rows, **{column: usable if column == "randomised" else 2 * ~usable})
    result = feint.evaluate(source, best)
    assert result.value == feint.evaluate(rows.filter(usable), best).value
    assert result.rows == 1000 and said(result, words)


def test_a_log_of_apprentice_rows_is_refused():
    with pytest.raises(ValueError, match=r"no usable rows.*apprentice"):
        feint.evaluate(log(frame(100), randomised=np.zeros(100, bool)), best)


def test_dropped_rows_count(tmp_path):
    rows = frame(30_000)
    drop = np.where(rows["reward"] == 0, 0.9, 0.0)
    kept = np.random.default_rng(5).random(len(rows)) >= drop
    lines = [
        {
            "_label_cost": -row["reward"],
            "_label_probability": 1 / 3,
            "_labelIndex": (index := ACTIONS.index(row["action"])),
            "a": [(index + step) % 3 + 1 for step in range(3)],
            "p": [1 / 3] * 3,
            "c": {"_multi": [{"_tag": action} for action in ACTIONS]},
            "pdrop": dropped,
        }
        for row, dropped in zip(rows.filter(kept).to_dicts(), drop[kept], strict=True)
    ]
    (tmp_path / "log.json").write_text("\n".join(map(json.dumps, lines)))
    for estimator in ("auto", "ips"):
        result = feint.evaluate(tmp_path / "log.json", "a", estimator=estimator)
        assert covers(result, 0.35) and result.high - result.low < 0.06
        assert result.logged == pytest.approx(RATES.mean(), abs=0.015)


def test_probabilities_are_estimated_only_on_request():
    rows = frame(8000, logger=SKEWED).drop("probability")
    with pytest.raises(ValueError, match="estimate_probabilities=True"):
        feint.evaluate(rows, "a")
    result = feint.evaluate(rows, "a", estimate_probabilities=True)
    assert result.estimated_probabilities and said(result, "are estimated")
    assert covers(result, 0.35) and result.high - result.low < 0.1


def test_estimated_probabilities_do_not_invent_support():
    rows = frame(4000, logger=DETERMINISTIC).drop("probability")
    result = feint.evaluate(rows, "a", estimate_probabilities=True)
    assert result.unsupported == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("column", ["action", "reward", "probability"])
def test_a_sorted_log_is_not_mistaken_for_a_history(column):
    rows = frame(6000, logger=SKEWED).sort(column, maintain_order=True)
    for policy, truth in (("a", 0.35), (best, 0.65)):
        assert covers(feint.evaluate(rows, policy, estimator="dr"), truth)


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_an_outcome_among_the_context_does_not_bias_auto(noise):
    rows = frame(6000)
    rows = rows.with_columns(spent=rows["reward"] + np.random.default_rng(1).normal(0, noise, 6000))
    result = feint.evaluate(rows, best)
    assert covers(result, 0.65) and said(result, "only after the decision")
