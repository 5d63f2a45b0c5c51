"""Keep a service under load while it is being killed, and then check its books."""

import http.client
import random
import threading
import time
import uuid

from service import twin
from service.harness import BASE, KEYED, rank_request, slots_request, until
from threadpoolctl import threadpool_limits

from feint.service.export import rebuild

WAIT_SECONDS = 3
AHEAD = 100  # events past a goal, so that failures meet traffic but slow restarts add no work
LOOPS = {"default": "earliest", "summed": "sum", "averaged": "average"}


class Drill:
    """Clients that send each request to any replica, and note what was acknowledged.

    A third of the events have two slots. Half have no id, so only a header marks their retries.
    """

    def __init__(self, *servers, explorer=None, clients=6, pause=0.0):
        self.servers, self.shown, self.rewards, self.statuses = servers, {}, {}, set()
        self._explorer, self._pause, self._over = explorer, pause, threading.Event()
        self._goal = 0
        self._threads = [threading.Thread(target=self._play, args=[n]) for n in range(clients)]

    def __enter__(self):
        for name, aggregation in LOOPS.items():
            settings = {"rewardWaitTime": f"PT{WAIT_SECONDS}S", "rewardAggregation": aggregation}
            settings |= {"explorer": self._explorer}
            assert self.servers[0].call("PUT", f"/loops/{name}", settings).status < 300
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._over.set()
        for thread in self._threads:
            thread.join()

    def send(self, events):
        self._goal = len(self.rewards) + events

    def carry_on(self, events):
        self.send(events)
        until(lambda: len(self.rewards) >= self._goal)

    def check(self):
        """Return how many events there are, having checked that each was learned once."""
        store = self.servers[0].store
        assert self.statuses <= {201, 204, 503}
        # Every call was tried until it was acknowledged, so the store holds these and no more.
        stored = twin.query(store, "SELECT event, shown FROM feint_decisions")
        assert sorted(stored) == sorted(self.shown.items())
        joined = "SELECT event, reward FROM feint_signals WHERE decision IS NOT NULL"
        assert sorted(twin.query(store, joined)) == sorted(self.rewards.items())
        for name, aggregation in LOOPS.items():
            events = twin.rows_of(store, "decisions", "draws", name)
            views = [server.within(name) for server in self.servers]
            for view in views:
                view.reach(300, learned_events=len(events), backlog_entries=0)
            lessons = twin.lessons(store, 2**62, WAIT_SECONDS * 10**6, 0.0, aggregation, name)
            with threadpool_limits(1):  # as in the server, since BLAS's sums depend on it
                expected = twin.taught(twin.stored_model(store, "origin", name), lessons)
                rebuilt = rebuild(f"{store}/loops/{name}")
            assert expected.rounds == sum(2 if slots else 1 for (slots,) in events)
            for model in [rebuilt, *(view.model() for view in views)]:
                assert twin.state(model) == twin.state(expected)
        return len(stored)

    def _play(self, seed):
        draw = random.Random(seed)
        while not self._over.wait(self._pause):
            if len(self.rewards) > self._goal + AHEAD:
                time.sleep(0.05)
                continue
            context = {"x": draw.random(), "day": draw.choice("MTWF")}
            fields = {
                "contextFeatures": [context],
                "eventId": draw.choice([None, str(uuid.uuid4())]),
            }
            in_slots = draw.random() < 1 / 3
            base = f"/loops/{draw.choice(list(LOOPS))}{BASE}" + "/multislot" * in_slots
            request = slots_request("a", "b", **fields) if in_slots else rank_request(**fields)
            answer = self._insist(draw, f"{base}/rank", request).json
            event, first = answer["eventId"], answer["slots"][0] if in_slots else answer
            self.shown[event] = first["rewardActionId"]
            if draw.random() < 0.9:
                reward = {"value": draw.random() + (self.shown[event] == "b") * context["x"]}
                body = {"reward": [reward | {"slotId": "s0"}]} if in_slots else reward
                self._insist(draw, f"{base}/events/{event}/reward", body)
                self.rewards[event] = reward["value"]

    def _insist(self, draw, path, body):
        """Try until acknowledged, as a client with retries would."""
        headers = KEYED | {"Idempotency-Key": str(uuid.uuid4())}
        give_up = time.monotonic() + 300
        while time.monotonic() < give_up:
            try:
                answer = draw.choice(self.servers).call("POST", path, body, headers)
            except (OSError, http.client.HTTPException):
                pass
            else:
                self.statuses.add(answer.status)
                if answer.status < 300:
                    return answer
            time.sleep(0.1)
        raise TimeoutError(path)
