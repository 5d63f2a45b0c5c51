"""The ledger and the learner without HTTP, on a clock that the test moves."""

import json
import random
import tracemalloc

import pytest
from service import twin
from service.harness import rank_request

from feint import Bandit
from feint.service import changes, events, replay
from feint.service.events import Signal
from feint.service.export import log_lines
from feint.service.founding import open_store
from feint.service.ledger import Ledger
from feint.service.ranking import decide, read_question
from feint.service.replay import Replay
from feint.service.settings import DAY, SECOND


class World:
    def __init__(self, ledger, store):
        self.ledger, self.store, self.ids = ledger, store, []
        self.draw, self.bandit = random.Random(0), Bandit(explorer="uniform", seed=0)
        self.now = 1000 * DAY
        open_store(ledger, explorer="epsilon-greedy")
        self.first_model = twin.first_model(store)

    def wait(self, time):
        self.now += time
        self.ledger.database.now = str(self.now)

    def rank(self, mode="Online", **fields):
        self.ids.append(f"e{len(self.ids)}")
        context = [{"x": self.draw.random()}]
        body = json.dumps(rank_request(eventId=self.ids[-1], contextFeatures=context, **fields))
        self.ledger.append([decide(self.bandit, read_question(body.encode()), mode)])

    def traffic(self, steps, pace=SECOND):
        """Events of every kind, with rewards that are early, late, repeated or for nothing."""
        draw = self.draw
        for _ in range(steps):
            self.wait(draw.randrange(1000, pace))
            mode = draw.choice(["Online"] * 6 + ["Apprentice", "LoggingOnly"])
            self.rank(
                mode, deferActivation=draw.random() < 0.3, excludedActions=draw.sample("abz", 1)
            )
            recent = [*self.ids[-15:], f"e{len(self.ids)}"]
            signals = [Signal(draw.choice(recent), value) for value in (draw.random(), None)]
            self.ledger.append(signals=draw.sample(signals, draw.randrange(3)))

    def follow(self):
        """Do what a replica does when it starts."""
        now = self.ledger.tick()
        follower = Replay.resume(self.ledger, self.ledger.head())
        follower.advance(self.ledger, now)
        self.ledger.snapshots.keep("latest", follower.snapshot())
        return follower

    def lessons(self, wait, *rules):
        return twin.lessons(self.store, self.ledger.tick(), wait, *rules)

    def assert_learned(self, lessons):
        follower = self.follow()
        assert follower.bandit.rounds == len(lessons) > 0
        assert twin.state(follower.bandit) == twin.state(twin.taught(self.first_model, lessons))
        assert follower.progress.entries == self.ledger.head().entries


@pytest.fixture
def world(new_store, monkeypatch):
    monkeypatch.setattr(replay, "ENTRIES_PER_STEP", 7)
    monkeypatch.setattr(events, "PORTION_BYTES", 600)  # two requests
    store = new_store()
    with Ledger(store) as ledger:
        world = World(ledger, store)
        world.wait(0)
        yield world


@pytest.mark.parametrize("aggregation", ["earliest", "sum"])
def test_the_model_is_the_same_however_the_ledger_is_read(world, aggregation):
    settings = {"rewardWaitTime": "PT4S", "defaultReward": -0.5, "rewardAggregation": aggregation}
    changes.configure(world.ledger, settings)
    for steps in (30, 1, 2, 60, 5):
        world.traffic(steps)
        world.assert_learned(world.lessons(4 * SECOND, -0.5, aggregation))


def test_new_rules_apply_to_the_whole_log(world):
    changes.configure(world.ledger, {"rewardWaitTime": "PT2S"})
    world.traffic(80)
    assert world.follow().progress.tally.late_rewards > 5
    changes.configure(world.ledger, {"rewardWaitTime": "PT1M", "rewardAggregation": "sum"})
    world.wait(61 * SECOND)
    world.assert_learned(world.lessons(60 * SECOND, 0.0, "sum"))
    assert world.follow().progress.tally.late_rewards == 0


def test_nothing_is_deleted_without_a_retention(world):
    world.traffic(5)
    world.wait(5000 * DAY)
    changes.apply_retention(world.ledger)
    assert len(twin.query(world.store, "SELECT 1 FROM feint_decisions")) == 5


def test_retention_deletes_old_events_and_keeps_the_model(world):
    changes.configure(world.ledger, {"rewardWaitTime": "PT6H", "logRetentionDays": 1})
    world.traffic(100, pace=DAY // 12)
    lessons = world.lessons(DAY // 4)
    changes.apply_retention(world.ledger)
    cutoff = world.now - DAY - DAY // 4
    for table in ("feint_decisions", "feint_signals"):
        [(oldest,)] = twin.query(world.store, f"SELECT min(time) FROM {table}")
        assert cutoff < oldest < cutoff + DAY // 4
    world.assert_learned(lessons)


def test_new_rules_after_retention_learn_no_event_twice(world):
    changes.configure(world.ledger, {"rewardWaitTime": "PT10S", "logRetentionDays": 0})
    for number in range(60):
        world.wait(SECOND)
        world.rank()
        world.ledger.append(signals=[Signal(world.ids[-1], 1.0)] * (number % 2))
        if number % 15 == 14:
            changes.apply_retention(world.ledger)
            rules = {"rewardAggregation": ["sum", "earliest"][number % 2]}
            changes.configure(world.ledger, rules | {"rewardWaitTime": f"PT{70 - number}S"})
    world.wait(DAY)
    follower = world.follow()
    assert (follower.bandit.rounds, follower.progress.tally.total.reward) == (60, 30)


def test_a_reset_model_learns_only_what_was_still_waiting(world):
    world.rank()
    world.rank()
    world.ledger.append(signals=[Signal("e0", 1.0)])
    changes.replace_model(world.ledger)
    assert world.follow().bandit.rounds == 0
    world.ledger.append(signals=[Signal("e0", 2.0), Signal("e1", 3.0)])
    world.wait(DAY)
    bandit = world.follow().bandit
    assert (bandit.rounds, set(bandit.expected_rewards({"x": 0.5}).values())) == (1, {3.0})


def test_a_replica_notices_that_the_log_was_deleted_under_it(world):
    world.traffic(20)
    behind = Replay.resume(world.ledger, world.ledger.head())
    lessons = world.lessons(600 * SECOND)
    changes.delete_log(world.ledger)
    with pytest.raises(replay.Superseded):
        behind.advance(world.ledger, world.ledger.tick())
    world.wait(DAY)
    world.assert_learned(lessons)


def test_the_log_stops_at_the_first_event_that_still_waits(world, caplog):
    world.wait(10**5 * DAY)  # ahead of the real clock, which the reader goes by
    for deferred in (False, True, False, False, False):
        world.rank(deferActivation=deferred)
    world.ledger.append(signals=[Signal(event, 1.0) for event in ("e0", "e1", "e2", "e4")])
    assert [json.loads(line)["id"] for line in log_lines(world.store)] == ["e0", "e2"]
    assert "The last 2 decisions are left out" in caplog.text


def test_a_backlog_of_large_requests_is_read_in_bounded_memory(tmp_path):
    with Ledger(str(tmp_path)) as ledger:
        open_store(ledger, explorer="uniform")
        for number in range(100):
            body = json.dumps(rank_request(eventId=str(number))).ljust(2**20).encode()
            event = decide(Bandit(explorer="uniform"), read_question(body), "Online")
            ledger.append([event], [Signal(event.id, 1.0)])
        follower = Replay.resume(ledger, ledger.head())
        follower.step(ledger, ledger.nth_time("signals", 0, 1))  # loads the kernels
        tracemalloc.start()
        try:
            follower.advance(ledger, ledger.tick())
            assert follower.bandit.rounds == len(list(log_lines(tmp_path))) == 100
            assert tracemalloc.get_traced_memory()[1] < 40e6
        finally:
            tracemalloc.stop()
