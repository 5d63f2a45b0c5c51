"""feint's own client against a real server."""

import asyncio
import json
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from service.harness import BASE, GREEDY, KEY, Server

import feint
from feint import AsyncClient, Client
from feint.client.features import feature_objects
from feint.features import read_context
from feint.service.export import log_lines

STORES = ["sqlite"]
PATIENT = {"timeout": 60}


def test_it_decides_ranks_and_rewards_in_a_loop(loop):
    loop.configure(explorationPercentage=1)
    with Client(loop.url, KEY, loop="fresh", **PATIENT) as client:

        def play(number):
            choice = client.decide({"odd": np.bool_(number % 2)}, {0: {"size": 1.5}, 1: None})
            client.reward(choice.id, np.float32(choice.action == number % 2))
            return choice.probability

        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(play, range(100))) == {0.5}
        page = client.rank(np.arange(2.0), np.int64(2), ["a", "b", "c"])
        assert [choice.probability for choice in page] == pytest.approx([1 / 3, 1 / 2])
        assert page[1].probabilities[page[0].action] == 0
        for choice in page:
            client.reward(choice, Decimal(choice.slot + 1))
        loop.reach(learned_events=101)
        rows = list(map(json.loads, log_lines(f"{loop.store}/loops/fresh")))[-2:]
        assert [(row["id"], row["action"], row["reward"]) for row in rows] == [
            (choice.id, choice.action, choice.slot + 1) for choice in page
        ]
        loop.configure(explorationPercentage=0)
        assert client.decide({"odd": True}, {0: {"size": 1.5}, 1: None}).action == 1


def test_a_context_means_what_it_does_to_the_library():
    times = [datetime(2024, 5, 6, 7), date(2024, 5, 6), time(7, 8), timedelta(days=2)]
    times += [pd.Timestamp("2024-05-06", tz="Asia/Tokyo"), np.datetime64("2024-05-06", "ns")]
    others = [pd.NA, pd.NaT, np.nan, Decimal("1.5"), {"b", "a"}, np.str_("text"), np.arange(3)]
    for value in times + others:
        for context in ({"x": value}, pd.Series({"x": value}, dtype=object)):
            [sent] = msgspec.json.decode(msgspec.json.encode(feature_objects(context)))
            assert read_context(sent)[:2] == read_context(context)[:2], value


def test_a_copy_for_another_process_keeps_its_settings(loop):
    with pickle.loads(pickle.dumps(Client(loop.url + BASE, KEY, loop="fresh", **PATIENT))) as copy:
        assert not copy.decide(actions=["a"]).fallback
    loop.reach(decisions=1)


def test_the_manuals_example(server, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
    example = page.split("```py\n")[1].split("```")[0]
    monkeypatch.setenv("FEINT_API_KEY", KEY)
    assert '"http://localhost:8000"' in example
    exec(
        example.replace('"http://localhost:8000"', f"url={server.url!r}, timeout=60").replace(
            "os.environ", "key=os.environ"
        ),
        {},
    )
    server.reach(decisions=2, learned_events=1)


def test_a_hold_out_goes_by_unit_as_in_the_library_and_gives_its_lift(loop):
    loop.configure(holdout=0.4, baseline="b", explorationPercentage=1)
    library = feint.Bandit(["a", "b"], explorer="uniform", holdout=0.4, baseline="b")
    with Client(loop.url, KEY, loop="fresh", **PATIENT) as client:
        for number in range(150):
            choice = client.decide({}, ["a", "b"], unit=number % 100)
            local = library.decide(unit=number % 100)
            assert choice.held_out == local.held_out == (choice.probabilities["b"] == 1)
            reward = float(number % 7 < (1 if choice.held_out else 6))
            client.reward(choice.id, reward)
            library.learn(local, reward)
        page = loop.call("GET", "/").body.decode()
        found = re.search(r"than the hold-out:\s+(\S+) reward .* (\S+) to (\S+), from 150 ", page)
        assert list(map(float, found.groups())) == pytest.approx(library.lift()[:3], abs=0.006)
        [batch] = feint.read_log(f"{loop.store}/loops/fresh")
        assert (batch.held_out.sum(), batch.units[-1]) == (library.lift().held_out, "49")
        loop.configure(holdout=0.2)
        assert b"over the hold-out cannot be told yet" in loop.call("GET", "/").body
        slots = [{"size": "wide"}, {"barred": ["b", "c"]}]
        assert client.rank({}, actions=list("abc"), slots=slots)[1].action == "a"


def test_a_budget_holds_across_new_models_and_costs_reach_the_log(loop):
    loop.configure(costs={"cheap": 1, "dear": 9}, budget=3, explorationPercentage=0.2)
    with Client(loop.url, KEY, loop="fresh", **PATIENT) as client:
        spent = 0
        for number in range(300):
            choice = client.decide({}, ["cheap", "dear"], costs={"dear": 10})
            client.reward(choice.id, choice.action == "dear")
            spent += 10 if choice.action == "dear" else 1
            if number % 10 == 0:
                loop.configure()  # which hands the workers a new model
        assert 2 < spent / 300 < 3 * 1.05
        with pytest.raises(ValueError, match="has no cost"):
            client.decide({}, ["cheap", "unpriced"])
    assert json.loads(next(log_lines(f"{loop.store}/loops/fresh")))["costs"] == [1, 10]


def test_the_asyncio_client(server):
    async def play():
        async with AsyncClient(server.url, KEY, **PATIENT) as client:
            choices = await asyncio.gather(*(client.decide(None, ["a", "b"]) for _ in range(50)))
            await asyncio.gather(*(client.reward(choice.id, 2) for choice in choices))

    with ThreadPoolExecutor() as pool:  # the browser's driver may hold this thread's event loop
        pool.submit(asyncio.run, play()).result()
    server.reach(learned_events=50, reward_sum=100)


def test_mistakes_are_raised_and_not_hidden_by_the_baseline(running):
    with Client(running.url, KEY, **PATIENT) as client:
        for call, error, cause in [
            (lambda: Client("localhost:8000", KEY), ValueError, "http://"),
            (lambda: Client(running.url, KEY, timeout=0), ValueError, "timeout"),
            (lambda: Client(running.url, "no").decide({}, "a"), TypeError, "list of actions"),
            (lambda: Client(running.url, "no", **PATIENT).decide({}, [1]), PermissionError, "key"),
            (
                lambda: Client(running.url, KEY, loop="x", **PATIENT).decide({}, [1]),
                ValueError,
                "no loop",
            ),
            (lambda: client.decide({}, [1, "1"]), ValueError, "each once"),
            (lambda: client.decide({"x": object()}, [1]), TypeError, "object"),
            (lambda: client.decide({"x": [np.inf]}, [1]), ValueError, "'x.0' is inf"),
            (lambda: client.decide(np.array([np.inf]), [1]), ValueError, "'0' is inf"),
            (lambda: client.decide({1.5: 1}, [1]), TypeError, "keys are strings or integers"),
            (lambda: client.decide(np.eye(2), [1]), ValueError, "one axis"),
            (lambda: client.rank({}, 1, [1], slots=[{"barred": 1}]), TypeError, "Slot 0 bars"),
            (lambda: client.rank({}, 1, [1], slots=[{"excluded": [1]}]), ValueError, "'barred'"),
            (lambda: client.rank({}, 1, [1], slots=[{"barred": "ab"}]), TypeError, "list of"),
            (lambda: client.rank({}, 3, [1, 2]), ValueError, "different one"),
            (lambda: client.reward("e", float("nan")), ValueError, "finite"),
        ]:
            with pytest.raises(error, match=cause):
                call()


def test_without_a_service_the_baseline_is_shown_and_a_reward_is_not_lost_silently():
    deaf = socket.socket()
    deaf.bind(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
    with deaf, Client(url, KEY, timeout=0.1, reward_timeout=0.1) as client:
        choice = client.decide({}, ["first", "second"])
        assert (choice.action, choice.probability, choice.fallback) == ("first", 1, True)
        assert [one.action for one in client.rank({}, 2, [3, 1, 2])] == [3, 1]
        client.reward(choice.id, 1)
        with pytest.raises(ConnectionError, match="not acknowledged"):
            client.reward("an earlier decision", 1)


def test_a_decision_that_comes_too_late_is_withdrawn(tmp_path):
    with (
        Server(tmp_path, "--explorer", GREEDY) as server,
        Client(server.url, KEY, timeout=0.2) as client,
    ):
        os.killpg(server.process.pid, signal.SIGSTOP)
        assert client.decide({}, ["first", "second"]).fallback
        os.killpg(server.process.pid, signal.SIGCONT)
        server.reach(decisions=1, never_activated_events=1, learned_events=0)


def test_a_call_whose_answer_is_lost_counts_once(server):
    def drop_every_other_answer(listener):
        for is_lost in (True, False) * 2:
            with (
                listener.accept()[0] as near,
                socket.create_connection(("127.0.0.1", server.port)) as far,
            ):
                request = b""
                while not request.endswith(b"}"):
                    request += near.recv(65536)
                far.sendall(request.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
                answer = far.makefile("rb").read()
                near.sendall(b"" if is_lost else answer)

    server.configure(rewardAggregation="sum")
    with server.within_one_wait(), socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drop_every_other_answer, args=[listener], daemon=True).start()
        with Client(f"http://127.0.0.1:{listener.getsockname()[1]}", KEY, **PATIENT) as client:
            client.reward(client.decide({}, ["a"]).id, 1)
    server.reach(decisions=1, rewards=1, reward_sum=1)


def test_a_fork_has_its_own_connections_and_no_compiler_is_loaded(server):
    program = f"""
import os, sys, feint
client = feint.Client({server.url!r}, {KEY!r}, timeout=60)
client.decide({{}}, ["a"])
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
assert not client.decide({{}}, ["a"]).fallback and "numba" not in sys.modules
"""
    run = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program], capture_output=True, timeout=50
    )
    assert (run.returncode, run.stderr) == (0, b"")
    server.reach(decisions=3)
