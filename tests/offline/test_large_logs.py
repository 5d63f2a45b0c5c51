"""Logs beyond the memory budget, which these tests lower to a few thousand rows."""

import tracemalloc
from dataclasses import replace

import distributed
import numpy as np
import polars as pl
import pytest
from offline.made_logs import ACTIONS, SKEWED, batch, best, covers, frame
from offline.test_pages_and_ranges import priced, ranked

import feint
from feint.formats import Log
from feint.offline import evaluator
from feint.offline.census import Budget
from feint.offline.survey import survey

SMALL = Budget(whole=400_000, chunk=200_000, sample=300_000)
ROWS = frame(20_000, logger=SKEWED, continuous=True)


def in_parts(whole, size=3001):
    starts = range(0, len(whole), size)
    batches = [whole.take(np.arange(at, min(at + size, len(whole)))) for at in starts]
    return Log(batches, parts=[Log(batches[at : at + 3]) for at in range(0, len(batches), 3)])


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(evaluator, "BUDGET", SMALL)


def figures(result):
    return result.value, result.low, result.high, result.lift_low, result.effective_rows


@pytest.mark.parametrize(
    ("whole", "policy", "size"),
    [
        (batch(ROWS), best, 3001),
        (batch(ROWS.sort("action", "reward")), "uniform", 3001),
        (batch(ROWS, randomised=np.arange(20_000) > 4000), "a", 3001),
        (ranked(), list("dbc"), 1500),
        (priced(), 30, 3001),
    ],
    ids=["function", "sorted", "apprentice", "pages", "range"],
)
def test_chunks_add_up_to_the_whole(whole, policy, size, monkeypatch):
    held = feint.evaluate(Log([whole]), policy, estimator="snips")
    monkeypatch.setattr(evaluator, "BUDGET", SMALL)
    streamed = feint.evaluate(in_parts(whole, size), policy, estimator="snips")
    assert figures(streamed) == pytest.approx(figures(held))
    assert (streamed.rows, streamed.notes) == (held.rows, held.notes)


def test_a_page_that_spans_two_batches_stays_whole(small):
    assert feint.evaluate(Log(list(in_parts(ranked(), 1000))), "uniform").rows == 18_000


@pytest.mark.parametrize("order", [[], ["reward"], ["action"]])
@pytest.mark.parametrize(("policy", "truth"), [("a", 0.35), (best, 0.65)])
def test_a_model_from_the_sample_serves_every_chunk(small, order, policy, truth):
    wealth = np.random.default_rng(1).normal(size=len(ROWS))
    rows = ROWS.with_columns(wealth=wealth - wealth.mean())
    rows = rows.with_columns(reward=pl.col("reward") + 2 * pl.col("wealth"))
    source = in_parts(batch(rows.sort(order) if order else rows))
    auto, snips = (
        feint.evaluate(source, policy, estimator=name, full_support=True)
        for name in ("auto", "snips")
    )
    assert auto.estimator == "dr" and covers(auto, truth)
    assert auto.lift_high - auto.lift_low < 0.7 * (snips.lift_high - snips.lift_low)


def test_a_late_action_and_a_late_change_of_columns_are_ordinary(small):
    late = replace(
        batch(frame(2).with_columns(segment=pl.lit("x"))), actions=["z"], chosen=np.zeros(2, int)
    )
    source = Log([*in_parts(batch(ROWS)), late])
    result = feint.evaluate(source, "uniform", estimator="dr")
    assert result.rows == 20_002 and result.unsupported == pytest.approx(0.25, abs=0.02)


def test_probabilities_are_estimated_for_every_chunk(small):
    source = in_parts(replace(batch(ROWS), probabilities=None))
    result = feint.evaluate(source, best, estimate_probabilities=True, full_support=True)
    assert result.rows == 20_000 and result.value == pytest.approx(0.65, abs=0.04)


@pytest.mark.parametrize("rows", [ROWS, ROWS.sort("action")], ids=["in order", "sorted"])
def test_an_untrained_bandit_learns_across_chunks(small, rows):
    bandit = feint.Bandit(ACTIONS, explorer="epsilon-greedy", seed=0)
    assert 0.58 < feint.evaluate(in_parts(batch(rows)), bandit).value < 0.68


def test_learned_rows_are_found_across_chunks(small):
    bandit, source = feint.Bandit(ACTIONS, explorer="epsilon-greedy"), in_parts(batch(ROWS))
    assert feint.evaluate(source, bandit.fit(ROWS[:9000])).rows == 11_000
    with pytest.raises(ValueError, match="has learned from the rows"):
        feint.evaluate(source, bandit.fit(ROWS[9000:]))


def test_memory_does_not_grow_with_the_log(small):
    def peak(batches):
        tracemalloc.start()
        feint.evaluate(Log(lambda: (batch(frame(2000, seed)) for seed in range(batches))), "a")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(10) * 1.3 > peak(100)


def test_a_cluster_gives_the_very_same_survey(small):
    source = in_parts(batch(ROWS, held_out=np.arange(20_000) % 7 == 0))
    policies = {"by segment": lambda context, _: "ab"[context["segment"]]}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        shared = survey(source, policies, cluster=cluster.scheduler_address)
    assert shared.holdout and shared == survey(source, policies)
