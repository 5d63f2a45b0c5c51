"""Short forms of the drills in benchmarks/service_crashes.py, and stores that cannot be written."""

import os
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from service import twin
from service.drill import Drill
from service.harness import BASE, Server, rank_request, until

from feint.service.setup import open_store
from feint.store.ledger import Ledger

QUICK = ("--explorer", "epsilon-greedy")


def assert_unavailable(server):
    answer = server.call("POST", f"{BASE}/rank", rank_request(eventId="refused"))
    assert (answer.status, answer.json["error"]["code"]) == (503, "ServiceUnavailable")
    assert server.call("GET", "/health").status == 503


def test_kills_under_load_lose_and_repeat_nothing(tmp_path):
    with Server(tmp_path, *QUICK) as server:
        with Drill(server, explorer=QUICK[1], pause=0.005) as drill:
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
            with Drill(one, other, explorer=QUICK[1], pause=0.005) as drill:
                drill.carry_on(100)
                one.kill()
                drill.carry_on(50)
                one.start()
                drill.carry_on(20)
                postgres.crash()
                try:
                    drill.send(20)
                    until(lambda: 503 in drill.statuses)
                    assert_unavailable(one)
                    assert one.call("GET", "/").status == 200
                finally:
                    postgres.start()
                drill.carry_on(100)
            assert drill.check() >= 250
            learners = {}  # a loop, by which of the replicas learn it
            while not {(0, 1), (1, 0)} <= learners.keys():
                name = f"l{len(one.call('GET', '/loops').json)}"
                assert name != "l30"
                loop = one.new_loop(name, explorer=QUICK[1])
                other.within(name).rank()  # which it may not have heard of yet
                here = tuple(s.within(name).metrics()["learned_here"] for s in (one, other))
                assert any(here)
                learners[here] = loop
            # One replica serves the model that the other learns.
            loop = learners[0, 1]
            loop.configure(explorationPercentage=1)
            loop.train("c")
            loop.configure(explorationPercentage=0)
            until(lambda: max(r["probability"] for r in loop.rank("b", "c")["ranking"]) > 0.9)
            assert postgres.PASSWORD not in one.output + other.output
        finally:
            other.kill()


def test_a_request_that_got_503_is_not_stored_when_the_lock_clears(tmp_path):
    with Server(tmp_path, *QUICK) as server, ThreadPoolExecutor() as pool:
        server.rank(eventId="e")
        with closing(sqlite3.connect(tmp_path / "ledger.sqlite", isolation_level=None)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            calls = [("/rank", rank_request()), ("/events/e/reward", {"value": 1})]
            list(pool.map(lambda call: server.expect(503, "POST", *call), calls))
        server.reward("e", 1)
        server.reach(decisions=1, rewards=1, backlog_entries=0)


@pytest.mark.parametrize("copied", [False, True])
def test_no_checkpoint_copies_from_a_log_that_a_writer_rewinds(tmp_path, copied):
    """The two halves of the race that loses commits before SQLite 3.51.3 never happen together."""
    with Ledger(str(tmp_path)) as writer, Ledger(str(tmp_path)) as checkpointer:
        open_store(writer, explorer="uniform")
        assert writer.database.rows("PRAGMA wal_autocheckpoint") == [(0,)]
        if copied:  # so that the next commit may rewind the log
            checkpointer.database.checkpoint()
        rows, seen = checkpointer.database.rows, []

        def commit_first(sql):
            salt = (tmp_path / "ledger.sqlite-wal").read_bytes()[16:24]
            writer.tick()
            rewound = (tmp_path / "ledger.sqlite-wal").read_bytes()[16:24] != salt
            seen.append((rewound, (result := rows(sql))[0][2] > 0))
            return result

        checkpointer.database.rows = commit_first
        checkpointer.database.checkpoint()
        assert seen == [(copied, not copied)]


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
