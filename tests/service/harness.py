"""Real servers for the tests and the benchmarks: feint's own, and PostgreSQL."""

import copy
import http.client
import json
import math
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

KEY = "a-key-for-tests"
BASE = "/personalizer/v1.0"
GREEDY = "epsilon-greedy:epsilon=0"
KEYED = {"Ocp-Apim-Subscription-Key": KEY}
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=60):
    """Wait for a condition, and return its value."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause := min(1.5 * pause, 0.25))
    return value


def rank_request(*actions, **fields):
    offered = [{"id": action, "features": []} for action in actions or ("a", "b", "c")]
    return {"actions": offered, **fields}


def slots_request(*baselines, offered="abcd", **fields):
    slots = [{"id": f"s{n}", "baselineAction": action} for n, action in enumerate(baselines)]
    return rank_request(*offered, slots=slots, **fields)


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    """`feint serve` in a process group of its own."""

    def __init__(self, store, *arguments, env=None, prefix=()):
        self.store, self.port = str(store), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*prefix, sys.executable, "-m", "feint", "serve", "--store", self.store]
        self.command += ["--port", str(self.port), *map(str, arguments)]
        self.env = os.environ | {"FEINT_API_KEY": KEY} | (env or {})
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process, self.headers, self.root = None, KEYED, ""

    def within(self, loop):
        """The same server, with its calls going to another loop."""
        view = copy.copy(self)
        view.root = f"/loops/{loop}"
        return view

    def new_loop(self, name, **fields):
        answer = self.call("PUT", f"/loops/{name}", fields)
        assert answer.status == 201, answer.body
        return self.within(name)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def launch(self):
        self.process = subprocess.Popen(
            self.command,
            env=self.env,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    def start(self):
        self.launch()
        until(self.healthy, 240)
        return self

    def healthy(self):
        assert self.process.poll() is None, self.output
        with suppress(OSError):
            return self.call("GET", "/health", headers={}).status == 200

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def output(self):
        self._output.seek(0)
        return self._output.read()

    def call(self, method, path, body=None, headers=None):
        if isinstance(body, dict):
            body = json.dumps(body)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            headers = self.headers if headers is None else headers
            connection.request(method, self.root + path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.read(), response.headers)

    def expect(self, status, method, path, body=None):
        answer = self.call(method, BASE + path, body)
        assert answer.status == status, answer.body
        return answer

    def rank(self, *actions, **fields):
        return self.expect(201, "POST", "/rank", rank_request(*actions, **fields)).json

    def reward(self, event_id, value):
        self.expect(204, "POST", f"/events/{quote(event_id, safe='')}/reward", {"value": value})

    def train(self, paying, events=40):
        for _ in range(events):
            answer = self.rank()
            self.reward(answer["eventId"], float(answer["rewardActionId"] == paying))

    def configure(self, **settings):
        return self.expect(200, "PUT", "/configurations/service", settings).json

    @contextmanager
    def within_one_wait(self):
        """However slow the block, its rewards are on time, and the wait ends soon after it."""
        started = time.monotonic()
        yield
        self.configure(rewardWaitTime=f"PT{math.ceil(time.monotonic() - started)}S")

    def metrics(self):
        text = self.call("GET", "/metrics").body.decode()
        found = re.findall(r"^feint_(\w+?)(?:_total)? (\S+)$", text, re.MULTILINE)
        return {name: float(value) for name, value in found}

    def reach(self, seconds=60, **figures):
        """Wait until the metrics have the given values."""
        try:
            until(lambda: figures.items() <= self.metrics().items(), seconds)
        except AssertionError:
            raise AssertionError(f"{figures} is not in {self.metrics()}\n{self.output}") from None

    def model(self):
        from feint import Bandit

        return Bandit.from_bytes(self.expect(200, "GET", "/model").body)


def postgres_programs():
    """The folder of PostgreSQL's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return Path(found).resolve().parent if found else None


class Postgres:
    """A cluster in a temporary folder, on loopback."""

    PASSWORD = "s3cret-of-the-database"

    def __enter__(self):
        self.folder, self.port, self._names = Path(tempfile.mkdtemp()), free_port(), count()
        (self.folder / "password").write_text(self.PASSWORD)
        if IS_ROOT:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "postgres")
        self._run(
            "initdb",
            "--no-sync",
            "--no-locale",
            "--encoding=UTF8",
            "-U",
            "feint",
            "-A",
            "password",
            "--pwfile",
            "password",
        )
        self.start()
        return self

    def __exit__(self, *_):
        with suppress(subprocess.CalledProcessError):
            self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "-l", "log", "-o", options)

    def crash(self):
        """Stop at once, so that the next start must recover."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def new_database(self, encoding="UTF8"):
        name = f"store{next(self._names)}"
        return self._create(f"DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'") + name

    def new_schema(self):
        """A store with a tenth of a database's files, which are slow to delete."""
        name = f"store{next(self._names)}"
        return self._create(f"SCHEMA {name}") + f"postgres?options=-csearch_path%3D{name}"

    def _create(self, what):
        import psycopg

        server = f"postgresql://feint:{self.PASSWORD}@127.0.0.1:{self.port}/"
        with psycopg.connect(f"{server}postgres", autocommit=True) as connection:
            connection.execute(f"CREATE {what}")
        return server

    def _run(self, program, *arguments):
        subprocess.run(
            [postgres_programs() / program, "-D", "data", *arguments],
            cwd=self.folder,
            user="postgres" if IS_ROOT else None,
            stdout=subprocess.DEVNULL,
            check=True,
        )
