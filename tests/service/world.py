"""A store without HTTP, on a clock that the test moves."""

import json
import random

from service import twin
from service.harness import rank_request, slots_request

from feint import Bandit
from feint.service import changes
from feint.service.ranking import decide
from feint.service.replay import Replay
from feint.service.setup import open_store
from feint.store import clock
from feint.store.clock import SECOND
from feint.store.events import WITHDRAWAL, Signal
from feint.store.requests import read_question


class World:
    def __init__(
        self, ledger, store, monkeypatch, explorer="epsilon-greedy", date=1000 * clock.DAY
    ):
        self.ledger, self.store, self.ids = ledger, store, []
        self.draw, self.bandit = random.Random(0), Bandit(explorer="uniform", seed=0)
        self.elapsed, self.date = 0, date
        monkeypatch.setattr(clock, "elapsed", lambda: self.elapsed)
        monkeypatch.setattr(type(ledger.database), "now", property(lambda _: str(self.date)))
        self._loop = open_store(ledger, explorer=explorer)
        self.first_model = twin.stored_model(store, "origin")

    @property
    def loop(self):
        return self.ledger.loops.again(self._loop)

    def wait(self, time):
        self.elapsed += time
        self.date += time

    def configure(self, **settings):
        changes.configure(self.ledger, self.loop, settings)

    def event(self, request, mode="Online"):
        self.ids.append(f"e{len(self.ids)}")
        question = read_question(json.dumps(request).encode(), "slots" in request)
        loop = self._loop._replace(settings=self._loop.settings.updated({"learningMode": mode}))
        return decide(self.bandit, loop, question, self.ids[-1])

    def rank(self, mode="Online", *, slots=False, **fields):
        fields.setdefault("contextFeatures", [{"x": self.draw.random()}])
        request = slots_request("c", "d", **fields) if slots else rank_request(**fields)
        self.ledger.append([self.event(request, mode)])

    def signal(self, *signals):
        self.ledger.append(signals=[Signal(self._loop.id, *signal) for signal in signals])

    def traffic(self, steps, pace=SECOND):
        """Events of every kind, with rewards that are early, late, repeated or for nothing."""
        draw = self.draw
        for _ in range(steps):
            self.wait(draw.randrange(1000, pace))
            self.rank(
                draw.choice(["Online"] * 6 + ["Apprentice", "LoggingOnly"]),
                slots=draw.random() < 0.3,
                deferActivation=draw.random() < 0.3,
                excludedActions=draw.sample("abz", 1),
            )
            recent = [*self.ids[-15:], f"e{len(self.ids)}"]
            kinds = [(draw.random(), None), (draw.random(), "s1"), (draw.random(), None), (None,)]
            kinds += [(None, WITHDRAWAL)] * (draw.random() < 0.2)
            some = draw.sample(kinds, draw.randrange(4))
            self.signal(*((draw.choice(recent), *kind) for kind in some))

    def follow(self):
        """Do what a replica does when it starts, and store a snapshot."""
        ledger, loop = self.ledger, self.loop
        replay = Replay.resume(ledger, loop)
        replay.advance(ledger, ledger.tick())
        ledger.snapshots(loop).place("latest", replay.snapshot(replay.write_model(ledger).model))
        return replay

    def model(self):
        return self.follow().bandit(self.ledger)

    def lessons(self, wait, *rules):
        return twin.lessons(self.store, self.ledger.tick(), wait, *rules)

    def assert_learned(self, lessons):
        bandit = self.model()
        assert bandit.rounds == len(lessons) > 0
        assert twin.state(bandit) == twin.state(twin.taught(self.first_model, lessons))
