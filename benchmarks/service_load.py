"""Durable requests a second, against a bare Granian handler; then latency at half that load.

    python benchmarks/service_load.py [--stored 1000000] [--explorer NAME] [--postgres]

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
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

from service.harness import BASE, KEY, Postgres, Server  # noqa: E402

CONNECTIONS = 64
BARE_ANSWER = b'{"ranking":[],"eventId":"0","rewardActionId":"a"}'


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


def saturate(server, file, seconds, prefix):
    command = [*prefix, "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout", "10"]
    command += ["-H", f"Ocp-Apim-Subscription-Key: {KEY}", "-s", HERE / "service_load.lua"]
    command += [server.url, "--", file, str(random.getrandbits(31))]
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
    """Store rewarded events, and read them as the service would, but learn only the last 20,000."""
    from feint import Bandit
    from feint.service.events import Signal
    from feint.service.founding import open_store
    from feint.service.ledger import Ledger
    from feint.service.ranking import decide, read_question
    from feint.service.replay import Replay

    bandit = Bandit(explorer="uniform")
    templates = [decide(bandit, read_question(body.encode()), "Online") for body in bodies(10)]
    with Ledger(store) as ledger:
        open_store(ledger, explorer=explorer)
        replay = Replay.resume(ledger, ledger.head())
        for stored in range(0, events, len(templates)):
            for event in templates:
                event.id = str(uuid.uuid4())
            rewards = [Signal(event.id, float(random.random() < 0.2)) for event in templates]
            ledger.append(templates, rewards)
            replay.advance(ledger, ledger.tick(), learn=stored >= events - 20_000)
        ledger.keep("latest", replay.snapshot())


def usage(server):
    """The CPU seconds of the parent and of its workers, and their megabytes together."""
    import psutil

    parent = psutil.Process(server.process.pid)
    family = [parent, *parent.children()]
    seconds = [sum(process.cpu_times()[:2]) for process in family]
    return seconds[0], sum(seconds[1:]), sum(p.memory_info().rss for p in family) / 1e6


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def compare(server, baseline, file, seconds, prefix):
    bare_rates, rates, cpu = [], [], 0.0
    for _ in range(2):
        server.reach(600, backlog_entries=0)  # the learner must not slow the bare handler
        bare_rates.append(saturate(baseline, file, seconds, prefix))
        cpu -= usage(server)[1]
        rates.append(saturate(server, file, seconds, prefix))
        cpu += usage(server)[1]
        backlog = server.metrics()["backlog_entries"]
    rate = statistics.mean(rates)
    return statistics.mean(bare_rates), rate, cpu / (2 * seconds * rate), backlog


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", nargs="?", help="not used")
    parser.add_argument("--stored", type=int, default=0, help="events to store beforehand")
    parser.add_argument("--explorer")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--one-core", action="store_true", help="each server on core 0, wrk on 1")
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    pin, pin_wrk = (["taskset", "-c", core] if options.one_core else [] for core in "01")
    offers = {"the same 10 actions": 10, "10 of 100 actions": 100, "new features each time": None}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = options.postgres and stack.enter_context(Postgres())
        store = postgres.new_database() if postgres else str(folder / "store")
        fill(store, options.stored, options.explorer)
        baseline = stack.enter_context(bare_server(pin))
        server = stack.enter_context(Server(store, prefix=pin))
        print(
            "| offer | bare, a second | feint, a second | ratio | worker CPU, µs a request", end=""
        )
        print(" | backlog | p50 at half load, ms | p99, ms | memory, MB |\n" + "| --- " * 9 + "|")
        for name, catalogue in list(offers.items())[: 1 if options.stored else None]:
            requests, file = bodies(catalogue), folder / "bodies"
            file.write_text("\n".join(requests))
            bare_rate, rate, cpu, backlog = compare(
                server, baseline, file, options.seconds, pin_wrk
            )
            server.reach(600, backlog_entries=0)
            percentiles = asyncio.run(latencies(server, requests, rate / 2, 2 * options.seconds))
            print(
                f"| {name} | {bare_rate:,.0f} | {rate:,.0f} | {rate / bare_rate:.2f} "
                f"| {cpu * 1e6:.0f} | {backlog:,.0f} | {percentiles[49] * 1e3:.1f} "
                f"| {percentiles[98] * 1e3:.1f} | {usage(server)[2]:.0f} |",
                flush=True,
            )
        server.kill()
        restart = timed(server.start)
        dashboard = timed(lambda: server.call("GET", "/").body.index(b"<svg"))
        print(
            f"\nWith {server.metrics()['decisions']:,.0f} events stored: a restart after kill -9 "
            f"takes {restart:.1f} s, and the first dashboard after it {dashboard:.2f} s."
        )


if __name__ == "__main__":
    main()
