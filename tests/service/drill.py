"""Keep a service under load while it is being killed, and then check its books."""

import http.client
import random
import threading
import time
import uuid

from service import twin
from service.harness import BASE, rank_request, until

from feint.service.export import rebuild

WAIT_SECONDS = 3


class Drill:
    """Clients that send each request to any replica, and note what was acknowledged."""

    def __init__(self, *servers, clients=6, pause=0.0):
        self.servers, self.shown, self.rewards, self.statuses = servers, {}, {}, set()
        self._pause, self._over = pause, threading.Event()
        self._threads = [threading.Thread(target=self._play, args=[n]) for n in range(clients)]

    def __enter__(self):
        self.servers[0].configure(rewardWaitTime=f"PT{WAIT_SECONDS}S")
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._over.set()
        for thread in self._threads:
            thread.join()

    def carry_on(self, events):
        goal = len(self.rewards) + events
        until(lambda: len(self.rewards) >= goal)

    def check(self):
        """Return how many events there are, having checked that each was learned once."""
        store = self.servers[0].store
        assert self.statuses <= {201, 204, 503}
        stored = dict(twin.query(store, "SELECT event, shown FROM feint_decisions"))
        assert self.shown.items() <= stored.items()
        joined = "SELECT event, reward FROM feint_signals WHERE decision IS NOT NULL"
        assert self.rewards.items() <= set(twin.query(store, joined))
        for server in self.servers:
            server.reach(300, learned_events=len(stored), backlog_entries=0)
        lessons = twin.lessons(store, now=2**62, wait=WAIT_SECONDS * 10**6)
        expected = twin.taught(twin.first_model(store), lessons)
        assert expected.rounds == len(stored)
        for model in [rebuild(store), *(server.model() for server in self.servers)]:
            assert twin.state(model) == twin.state(expected)
        return len(stored)

    def _play(self, seed):
        draw = random.Random(seed)
        while not self._over.wait(self._pause):
            event, context = str(uuid.uuid4()), {"x": draw.random(), "day": draw.choice("MTWF")}
            request = rank_request(eventId=event, contextFeatures=[context])
            if answer := self._insist(draw, "/rank", request):
                action = self.shown[event] = answer.json["rewardActionId"]
                reward = draw.random() + (action == "b") * context["x"]
                path = f"/events/{event}/reward"
                if draw.random() < 0.9 and self._insist(draw, path, {"value": reward}):
                    self.rewards[event] = reward

    def _insist(self, draw, path, body):
        """Try until acknowledged, as a client with retries would."""
        while not self._over.is_set():
            try:
                answer = draw.choice(self.servers).call("POST", BASE + path, body)
            except (OSError, http.client.HTTPException):
                pass
            else:
                self.statuses.add(answer.status)
                if answer.status < 300:
                    return answer
            time.sleep(0.05)
