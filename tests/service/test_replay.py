"""The ledger and the learner without HTTP, on a clock that the test moves."""

import json
import tracemalloc

import pytest
from service import twin
from service.harness import rank_request
from service.world import World

import feint
from feint.service import changes, replay
from feint.service.export import log_lines
from feint.service.replay import Replay
from feint.store import events
from feint.store.clock import DAY, SECOND
from feint.store.ledger import Ledger
from feint.store.snapshots import Superseded


@pytest.fixture
def world(new_store, monkeypatch):
    monkeypatch.setattr(replay, "ENTRIES_PER_STEP", 7)
    for module in (replay, events):
        monkeypatch.setattr(module, "PORTION_BYTES", 600)  # two requests
    store = new_store()
    with Ledger(store) as ledger:
        yield World(ledger, store, monkeypatch)


@pytest.mark.parametrize("aggregation", ["earliest", "sum", "average"])
def test_the_model_is_the_same_however_the_ledger_is_read(world, aggregation):
    world.configure(rewardWaitTime="PT7S", defaultReward=-0.5, rewardAggregation=aggregation)
    for steps in (40, 1, 2, 70, 5):
        world.traffic(steps)
        world.assert_learned(world.lessons(7 * SECOND, -0.5, aggregation))


def test_clicks_wait_for_the_silence_before_them_but_not_for_a_few_lost_rewards(world):
    for number in range(100):
        world.rank()
        world.signal(*[(world.ids[-1], 1.0)] * (number not in (0, 1, 50)))
    assert world.model().rounds == 97
    for number in range(200):
        world.rank()
        world.signal(*[(world.ids[-1], 1.0)] * (number % 10 == 9))
    assert world.model().rounds == 97
    world.wait(601 * SECOND)
    assert world.model().rounds == 300
    rewards = [reward for _, reward in world.lessons(600 * SECOND)][100:]
    assert all(abs(sum(rewards[:n]) - n / 10) <= 2 for n in range(200))


def test_a_stretch_in_which_every_reward_came_is_learned_at_once(world):
    draw = world.draw
    for silent, reported in [(40, 30), (3, 5), (30, 60), (200, 40), (0, 150)]:
        for number in range(silent + reported):
            world.wait(SECOND)
            world.rank()
            world.signal(*[(world.ids[-1], float(draw.random() < 0.5))] * (number >= silent))
        world.assert_learned(world.lessons(600 * SECOND))
        if len(world.ids) < 200:
            assert world.model().rounds == {70: 30, 78: 35, 168: 95}[len(world.ids)]
    world.wait(601 * SECOND)
    world.assert_learned(world.lessons(600 * SECOND))


@pytest.mark.parametrize("jump", [DAY, -DAY])
def test_setting_the_system_clock_changes_no_wait(world, jump):
    world.configure(logRetentionDays=0)
    world.rank()
    world.date += jump
    world.rank()
    world.wait(2 * SECOND)
    changes.apply_retention(world.ledger, world.loop)
    world.date -= jump
    world.rank()
    decided = world.date / SECOND
    world.signal(("e0", 1.0))
    assert world.model().rounds == 1
    world.wait(601 * SECOND)
    rows = list(map(json.loads, log_lines(world.store)))
    assert ([row["reward"] for row in rows], world.model().rounds) == ([1, 0, 0], 3)
    assert rows[2]["time"] == pytest.approx(decided, abs=0.01)


def test_a_start_under_a_clock_that_is_ahead_stops_no_later_wait(world):
    world.date += DAY
    world.ledger._clock.__init__()  # as in a new process
    world.rank()
    world.date -= DAY
    world.ledger._clock.__init__()
    world.rank()
    world.wait(601 * SECOND)
    assert world.model().rounds == len(list(log_lines(world.store))) == 2


def test_an_explorer_that_reweights_serves_and_learns_a_hold_out(world):
    bandit = feint.Bandit(explorer="banditron", holdout=0.5, baseline="b", seed=0)
    assert bandit.explorer.needs_probabilities
    changes.replace_model(world.ledger, world.loop, bandit, "uploaded")
    world.bandit = bandit
    for _ in range(20):
        world.rank()
        world.signal((world.ids[-1], 1.0))
    rows = [row for row in map(json.loads, log_lines(world.store)) if row["held_out"]]
    assert {(row["action"], *row["probabilities"]) for row in rows} == {("b", 0, 1, 0)}
    assert world.model().rounds == 20


def test_new_rules_apply_to_the_whole_log(world):
    world.configure(rewardWaitTime="PT2S")
    world.traffic(80)
    assert world.follow().progress.tally.late_rewards > 5
    world.configure(rewardWaitTime="PT1M", rewardAggregation="sum")
    world.wait(61 * SECOND)
    world.assert_learned(world.lessons(60 * SECOND, 0.0, "sum"))
    assert world.follow().progress.tally.late_rewards == 0


def test_nothing_is_deleted_without_a_retention(world):
    world.traffic(5)
    world.wait(5000 * DAY)
    changes.apply_retention(world.ledger, world.loop)
    assert len(twin.query(world.store, "SELECT 1 FROM feint_decisions")) == 5


def test_retention_deletes_old_events_and_keeps_the_model(world):
    world.configure(rewardWaitTime="PT6H", logRetentionDays=1)
    world.traffic(100, pace=DAY // 12)
    expected = twin.taught(world.first_model, world.lessons(DAY // 4))
    changes.apply_retention(world.ledger, world.loop)
    cutoff = world.date - DAY - DAY // 4
    for table in ("feint_decisions", "feint_signals"):
        [(oldest,)] = twin.query(world.store, f"SELECT min(time) FROM {table}")
        assert cutoff < oldest < cutoff + DAY // 4
    bandit = world.model()
    assert bandit.rounds == expected.rounds
    assert bandit.expected_rewards({"x": 0.3}) == expected.expected_rewards({"x": 0.3})


def test_new_rules_after_retention_learn_no_event_twice(world):
    world.configure(rewardWaitTime="PT10S", logRetentionDays=0)
    for number in range(60):
        world.wait(SECOND)
        world.rank()
        world.signal(*[(world.ids[-1], 1.0)] * (number % 2))
        if number % 15 == 14:
            changes.apply_retention(world.ledger, world.loop)
            aggregation = ["sum", "earliest"][number % 2]
            world.configure(rewardAggregation=aggregation, rewardWaitTime=f"PT{70 - number}S")
    world.wait(DAY)
    assert (world.model().rounds, world.follow().progress.tally.total.reward) == (60, 30)


def test_a_reset_model_learns_only_what_was_still_waiting(world):
    world.rank()
    world.rank()
    world.signal(("e0", 1.0))
    changes.replace_model(world.ledger, world.loop, None, "reset")
    assert world.model().rounds == 0
    world.signal(("e0", 2.0), ("e1", 3.0))
    world.wait(DAY)
    bandit = world.model()
    assert (bandit.rounds, set(bandit.expected_rewards({"x": 0.5}).values())) == (1, {3.0})


def test_a_replica_notices_that_the_log_was_deleted_under_it(world):
    world.configure(rewardWaitTime="PT5S")
    world.traffic(30)
    behind = Replay.resume(world.ledger, world.loop)
    rounds = len(world.lessons(5 * SECOND))
    changes.delete_log(world.ledger, world.loop)
    with pytest.raises(Superseded):
        behind.advance(world.ledger, world.ledger.tick())
    world.wait(DAY)
    assert world.model().rounds == rounds > 0


def test_the_log_stops_at_the_first_event_that_still_waits(world, caplog):
    for deferred in (False, True, False, False, False):
        world.rank(deferActivation=deferred)
    world.signal(*((event, 1.0) for event in ("e0", "e1", "e2", "e4")))
    assert [json.loads(line)["id"] for line in log_lines(world.store)] == ["e0", "e2"]
    assert "The last 2 decisions are left out" in caplog.text


def test_evaluate_takes_a_store_and_judges_on_its_random_draws_alone(world):
    for mode in ["LoggingOnly", "Apprentice", "Online"] * 40:
        world.rank(mode)
        world.signal((world.ids[-1], 1.0 if mode == "Online" else -9.0 * world.draw.random()))
    evaluation = feint.evaluate(world.store, "uniform", estimator="snips")
    assert (evaluation.rows, evaluation.value) == (40, pytest.approx(1))
    assert feint.Bandit(explorer="greedy").fit(world.store).rounds == 120


def test_a_backlog_of_large_requests_is_read_in_bounded_memory(tmp_path, monkeypatch):
    with Ledger(str(tmp_path)) as ledger:
        world = World(ledger, str(tmp_path), monkeypatch, "uniform")
        for number in range(101):
            event = world.event(rank_request())
            event.request = event.request.ljust(2**20)
            ledger.append([event])
            world.signal((event.id, 1.0))
            if not number:
                world.follow()  # loads the kernels
        tracemalloc.start()
        try:
            assert world.model().rounds == len(list(log_lines(tmp_path))) == 101
            assert tracemalloc.get_traced_memory()[1] < 40e6
        finally:
            tracemalloc.stop()
