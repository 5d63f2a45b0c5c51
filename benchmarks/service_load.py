"""Durable requests a second, against a bare Granian handler; then latency at half that load.

    python benchmarks/service_load.py [--loops 200] [--stored 1000000] [--postgres]

Needs wrk. Half the requests rank 10 actions of 2 features for a context of 20 features, under
random event ids. The other half reward them. The service learns all the while.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import psutil

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

from service.harness import BASE, KEY, Postgres, Server  # noqa: E402

CONNECTIONS = 64
OFFERS = [("the same 10 actions", 10), ("10 of 100 actions", 100), ("new features each time", None)]
HEADER = (
    "| offer | bare, a second | feint, a second | ratio | p50, p99 at half load, ms "
    "| bare p99 | CPU µs a request: bare, worker, learner | backlog |"
)
BARE_ANSWER = b'{"ranking":[],"eventId":"0-0","rewardActionId":"a"}'


async def bare(scope, proto):
    await proto.read()
    if scope.path.endswith("/rank"):
        proto.write_bytes(201, [("content-type", "application/json")], BARE_ANSWER)
    else:
        proto.write(200 if scope.path == "/health" else 204, [])


def bare_server(prefix):
    server = Server("")
    server.command = [*prefix, sys.executable, "-m", "granian", "--port", str(server.port)]
    server.command += ["--no-ws", "--working-dir", str(HERE), f"{Path(__file__).stem}:bare"]
    return server


def bodies(catalogue, count=5000):
    """Requests that each offer 10 of `catalogue` actions. With None, no two offers are alike."""
    draw = random.Random(0)

    def action(number):
        price = round(draw.uniform(1, 99), 2) if catalogue is None else 5.0 + number
        return {"id": f"item-{number}", "features": [{"kind": f"k{number % 7}", "price": price}]}

    def request():
        numbers = {f"n{i}": round(draw.gauss(0, 1), 3) for i in range(14)}
        categories = {f"c{i}": f"v{draw.randrange(4)}" for i in range(6)}
        offered = sorted(draw.sample(range(catalogue or 10), 10))
        return {"contextFeatures": [numbers, categories], "actions": list(map(action, offered))}

    return [json.dumps(request(), separators=(",", ":")) for _ in range(count)]


def saturate(server, file, seconds, prefix, loops=1):
    command = [*prefix, "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout", "10"]
    command += ["-H", f"Ocp-Apim-Subscription-Key: {KEY}", "-s", HERE / "service_load.lua"]
    command += [server.url, "--", file, str(random.getrandbits(31)), str(loops)]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.search(r"Requests/sec:\s*(\S+)", report)[1])


class Client(asyncio.Protocol):
    def __init__(self, answered):
        self.answered, self.received = answered, b""

    def connection_made(self, transport):
        self.transport = transport

    def send(self, due, path, body, event_id):
        self.due, self.event_id = due, event_id
        head = f"POST {BASE}{path} HTTP/1.1\r\nhost: x\r\nocp-apim-subscription-key: {KEY}"
        self.transport.write(f"{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())

    def data_received(self, data):
        self.received += data
        if self.received.endswith(b'"}' if self.event_id else b"\r\n\r\n"):
            assert self.received[9:12] in (b"201", b"204"), self.received
            self.received = b""
            self.answered(self)


async def latencies(server, requests, rate, seconds):
    """Send on a fixed schedule, and time each request from when it was due."""
    loop, taken, unrewarded, idle = asyncio.get_running_loop(), [], [], []

    def answered(client):
        taken.append(time.perf_counter() - client.due)
        unrewarded.extend(filter(None, [client.event_id]))
        idle.append(client)

    for _ in range(4 * CONNECTIONS):
        _, client = await loop.create_connection(lambda: Client(answered), "127.0.0.1", server.port)
        idle.append(client)
    start, total = time.perf_counter(), int(rate * seconds)
    for number in range(total):
        due = start + number / rate
        while time.perf_counter() < due or not idle:
            await asyncio.sleep(0.0005)
        if unrewarded:
            reward = f'{{"value":{int(random.random() < 0.2)}}}'
            idle.pop().send(due, f"/events/{unrewarded.pop()}/reward", reward, None)
        else:
            event_id = str(uuid.uuid4())
            body = f'{{"eventId":"{event_id}",{requests[number % len(requests)][1:]}'
            idle.pop().send(due, "/rank", body, event_id)
    while len(taken) < total:
        await asyncio.sleep(0.01)
    return statistics.quantiles(taken, n=100)


def fill(store, events, explorer):
    """Store a month of rewarded events. All are counted, but only the last 20,000 learned."""
    from feint import Bandit
    from feint.service.ranking import decide
    from feint.service.replay import Replay
    from feint.service.setup import open_store
    from feint.store.clock import DAY, clock_of
    from feint.store.events import Signal
    from feint.store.ledger import Ledger
    from feint.store.requests import read_question

    bandit, now = Bandit(explorer="uniform"), time.time_ns() // 1000
    with Ledger(store) as ledger:
        ledger.database.now = str(now - 30 * DAY * bool(events))
        loop = open_store(ledger, explorer=explorer)
        questions = [read_question(body.encode(), False) for body in bodies(10)]
        templates = [decide(bandit, loop, question, "") for question in questions]
        replay = Replay.resume(ledger, loop)
        for stored in range(0, events, len(templates)):
            date = int(now - 30 * DAY * (1 - stored / events))
            ledger.database.now = str(date)
            clock_of(store).catch_up(date)
            for event in templates:
                event.id = str(uuid.uuid4())
            rewards = [Signal(loop.id, one.id, float(random.random() < 0.2)) for one in templates]
            ledger.append(templates, rewards)
            ledger.database.checkpoint()
            replay.learns = stored >= events - 20_000
            replay.advance(ledger, ledger.tick())
        ledger.snapshots(loop).place("latest", replay.snapshot(replay.write_model(ledger).model))


def usage(server):
    """The CPU seconds of the parent and of its workers, and their megabytes together."""
    parent = psutil.Process(server.process.pid)
    family = [parent, *parent.children()]
    seconds = [sum(process.cpu_times()[:2]) for process in family]
    return np.array([seconds[0], sum(seconds[1:]), sum(p.memory_info().rss for p in family) / 1e6])


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def compare(server, baseline, load):
    """Alternate twice. Give both rates, CPU seconds over the rate, and the last backlog."""
    rates, used = np.zeros(2), np.zeros((2, 3))
    for _ in range(2):
        for number, one in enumerate([baseline, server]):
            used[number] -= usage(one)
            rates[number] += load(one)
            backlog = server.metrics()["backlog_entries"]
            server.reach(600, backlog_entries=0)  # the learner must not slow the bare handler
            used[number] += usage(one)
    return rates / 2, [used[0, 1] / rates[0], used[1, 1] / rates[1], used[1, 0] / rates[1]], backlog


def dashboard(server):
    return timed(lambda: server.call("GET", "/").body.index(b"<svg"))


def many_loops(server, loops, explorer, load):
    """The same load, spread at random over many loops."""
    before = usage(server)[2]
    for number in range(1, loops):
        server.new_loop(str(number), explorer=explorer)
    idle = -usage(server)
    time.sleep(1)
    idle += usage(server)
    added = usage(server)[2] - before
    one = load(server)
    server.reach(600, backlog_entries=0)
    waking = timed(lambda: [server.within(str(number)).rank() for number in range(1, loops)])
    many, text = load(server, loops=loops), server.call("GET", "/metrics").body.decode()
    backlog = sum(map(float, re.findall(r"^feint_backlog_entries\S* (\S+)", text, re.MULTILINE)))
    print(
        f"\n{loops} idle loops add {added:.0f} MB. The server then uses {idle[:2].sum():.0%} of "
        f"a core. A loop's first rank takes {waking / (loops - 1) * 1e3:.0f} ms. "
        f"Under load they answer {many:,.0f} a second, {many / one:.2f} of one loop's "
        f"{one:,.0f}, in {usage(server)[2]:.0f} MB, and leave a backlog of {backlog:,.0f}."
    )


def restart_and_backlog(server):
    server.kill()
    restart = timed(server.start)
    cpu, first, second = usage(server)[:2].sum(), dashboard(server), dashboard(server)
    print(
        f"\nWith {server.metrics()['decisions']:,.0f} events stored, a restart after kill -9 takes "
        f"{restart:.1f} s ({cpu:.1f} s of CPU). The dashboard then opens in {first:.2f} s, and "
        f"again in {second:.2f} s."
    )
    server.configure(defaultReward=-1)  # makes the whole log a backlog
    for _ in range(3):
        time.sleep(2)
        print(
            f"With a backlog of {server.metrics()['backlog_entries']:,.0f} entries: "
            f"{usage(server)[2]:.0f} MB, and the dashboard opens in {dashboard(server):.2f} s."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", type=int, default=0, help="events to store beforehand")
    parser.add_argument("--loops", type=int, help="compare this many loops with one")
    parser.add_argument("--offers", type=int, default=1, help="up to 3 kinds of offer")
    parser.add_argument("--explorer")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--one-core", action="store_true", help="each server on core 0, wrk on 1")
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    seconds = options.seconds
    pin, pin_wrk = (["taskset", "-c", core] if options.one_core else [] for core in "01")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = options.postgres and stack.enter_context(Postgres())
        store, file = (
            postgres.new_database() if postgres else str(folder / "store"),
            folder / "bodies",
        )
        subprocess.run([sys.executable, "-m", "feint", "warm-up"], check=True)
        fill(store, options.stored, options.explorer)
        baseline = stack.enter_context(bare_server(pin))
        server = stack.enter_context(Server(store, prefix=pin))
        server.stop()
        print(f"Once compiled, it is ready in {timed(server.start):.1f} s.\n")
        load = partial(saturate, file=file, seconds=seconds, prefix=pin_wrk)
        print(HEADER + "\n" + "| --- " * (HEADER.count("|") - 1) + "|")
        for name, catalogue in OFFERS[: options.offers]:
            requests = bodies(catalogue)
            file.write_text("\n".join(requests))
            (bare_rate, rate), cpu, backlog = compare(server, baseline, load)
            percentiles = asyncio.run(latencies(server, requests, rate / 2, 2 * seconds))
            server.reach(600, backlog_entries=0)
            floor = asyncio.run(latencies(baseline, requests, rate / 2, seconds))[98]
            costs = ", ".join(f"{share / seconds * 1e6:.0f}" for share in cpu)
            print(
                f"| {name} | {bare_rate:,.0f} | {rate:,.0f} | {rate / bare_rate:.2f} "
                f"| {percentiles[49] * 1e3:.1f}, {percentiles[98] * 1e3:.1f} | {floor * 1e3:.1f} "
                f"| {costs} | {backlog:,.0f} |",
                flush=True,
            )
        if options.loops:
            many_loops(server, options.loops, options.explorer, load)
        if options.stored:
            restart_and_backlog(server)


if __name__ == "__main__":
    main()
