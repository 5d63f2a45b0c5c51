"""Real worker processes, and a real Dask scheduler with two workers on loopback."""

import os
import signal
import socket
import subprocess
import sys

import distributed
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import feint
from feint.meta import melee
from feint.simulation import executors
from feint.simulation.executors import open_workers

CONTEST = {"tables": ["iris", "wine", "digits"], "explorers": ["uniform", "linucb"], "seeds": 4}


@pytest.fixture(scope="module")
def expected():
    return feint.compare(**CONTEST, workers=1).runs()


@pytest.fixture
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as started:
        yield started


def test_local_workers_have_one_thread_and_keep_the_order(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    with open_workers(2) as pool:
        assert pool.map(os.getenv, [("OPENBLAS_NUM_THREADS",)]) == ["1"]
        assert pool.map(pow, ((2, n) for n in range(20))) == [2**n for n in range(20)]
        with pytest.raises(ZeroDivisionError):
            pool.map(divmod, [(1, 0)])


def test_a_dead_local_worker_is_one_clear_error():
    with pytest.raises(ChildProcessError, match="fewer workers"), open_workers(2) as pool:
        pool.map(os._exit, [(1,)])


def test_a_script_without_a_main_guard_runs_its_own_explorer(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import feint\n"
        "class Even(feint.explorers.Explorer):\n"
        "    def distribute(self, turn):\n"
        "        turn.probabilities[: turn.offered] = 1 / turn.offered\n"
        "for workers in (1, 2):\n"  # The first compiles, so that each worker need not.
        "    print(feint.compare('iris', Even(), seeds=2, workers=workers).means()[0, 0])\n"
    )
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    uniform = feint.compare("iris", "uniform", seeds=2, workers=1).means()[0, 0]
    assert list(map(float, printed.stdout.split())) == [uniform, uniform]


@pytest.fixture
def kill_midway(cluster):
    """A `progress` function that kills one of the cluster's workers."""
    victims = [victim := cluster.workers[0].pid]

    def progress(done, total):
        if 0 < done < total / 2 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    yield progress
    assert not victims
    assert cluster.workers[0].pid != victim  # Its nanny saw it die, and may have started another.


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(cluster, kill_midway, expected):
    result = feint.compare(**CONTEST, cluster=cluster.scheduler_address, progress=kill_midway)
    assert result.runs().equals(expected)


def test_a_cluster_trains_the_same_weights_though_a_worker_is_killed(cluster, kill_midway):
    alone = melee.train(iterations=2, episodes=8, workers=1)
    shared = melee.train(
        iterations=2, episodes=8, cluster=cluster.scheduler_address, progress=kill_midway
    )
    assert (shared.weights == alone.weights).all()
    assert (shared.selection, shared.check()) == (alone.selection, alone.check())


def test_a_cluster_is_left_as_it_was_found(cluster):
    def state(dask_worker):
        import scipy.linalg  # noqa: F401

        return sorted(dask_worker.plugins), {pool["num_threads"] for pool in threadpool_info()}

    with distributed.Client(cluster, set_as_default=False) as client:
        client.run(state)
        client.run(lambda: threadpool_limits(2) and None)
        before = client.run(state)
        with open_workers(cluster=cluster.scheduler_address):
            with pytest.raises(KeyError), open_workers(cluster=cluster.scheduler_address):
                raise KeyError
            assert [threads for _, threads in client.run(state).values()] == [{1}, {1}]
        assert client.run(state) == before


def test_a_cluster_without_workers_is_refused():
    with (
        distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as empty,
        pytest.raises(ConnectionError, match="no workers"),
        open_workers(cluster=empty.scheduler_address),
    ):
        pass


def test_an_address_with_no_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr(executors, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=address), open_workers(cluster=address):
            pass


def test_the_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[distributed\]"'):
        feint.compare("iris", "uniform", cluster="unused")
