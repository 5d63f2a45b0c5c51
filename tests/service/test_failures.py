"""Short forms of the drills in benchmarks/service_crashes.py, and stores that cannot be written."""

import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from service import twin
from service.drill import Drill
from service.harness import BASE, Server, rank_request, until

QUICK = ("--explorer", "epsilon-greedy")


def assert_unavailable(server):
    answer = server.call("POST", f"{BASE}/rank", rank_request(eventId="refused"))
    assert (answer.status, answer.json["error"]["code"]) == (503, "ServiceUnavailable")
    assert server.call("GET", "/health").status == 503


def test_kills_under_load_lose_and_repeat_nothing(tmp_path):
    with Server(tmp_path, *QUICK) as server:
        with Drill(server, pause=0.005) as drill:
            for end in (server.kill, server.stop, server.kill):
                drill.carry_on(150)
                end()
                server.start()
            drill.carry_on(50)
        assert drill.check() >= 500


def test_replicas_outlive_each_other_and_a_crash_of_postgresql(postgres):
    store = postgres.new_database()
    one, other = Server(store, *QUICK), Server(store, *QUICK)
    other.launch()  # both make the tables at once
    with one:
        try:
            until(other.healthy)
            with Drill(one, other, pause=0.005) as drill:
                drill.carry_on(100)
                one.kill()
                drill.carry_on(50)
                one.start()
                postgres.crash()
                try:
                    assert_unavailable(one)
                    assert one.call("GET", "/").status == 200
                finally:
                    postgres.start()
                drill.carry_on(100)
            assert drill.check() >= 250
            assert 503 in drill.statuses
            assert postgres.PASSWORD not in one.output + other.output
        finally:
            other.kill()


def test_a_database_that_hangs_gives_503(postgres):
    with Server(postgres.new_database(), *QUICK) as server:
        server.rank()
        ours = "datname = current_database() AND application_name = 'feint'"
        backends = twin.query(server.store, f"SELECT pid FROM pg_stat_activity WHERE {ours}")
        try:
            for (pid,) in backends:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
            server.expect(503, "POST", "/rank", rank_request())
        finally:
            for (pid,) in backends:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)
        until(server.healthy)
        server.reward(server.rank()["eventId"], 1)
        server.reach(learned_events=1)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux's prlimit")
def test_a_full_disk_gives_503_and_a_killed_parent_takes_its_workers_along(tmp_path):
    with Server(tmp_path, *QUICK) as server:
        server.rank(eventId="before")
        parent = psutil.Process(server.process.pid)
        family = [parent, *parent.children()]
        unlimited = parent.rlimit(psutil.RLIMIT_FSIZE)
        for process in family:
            process.rlimit(psutil.RLIMIT_FSIZE, (1024, unlimited[1]))
        assert_unavailable(server)
        server.expect(503, "POST", "/events/before/reward", {"value": 5})
        for process in family:
            process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        server.reward("before", 1)
        server.reach(decisions=1, learned_events=1, reward_sum=1)

        server.process.kill()
        until(lambda: all(map(is_gone, family)), 20)
        socket.create_server(("127.0.0.1", server.port)).close()


def is_gone(process):
    return not Path(f"/proc/{process.pid}/fd/0").exists()
