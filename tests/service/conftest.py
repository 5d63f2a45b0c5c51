import os
import shutil

import pytest
from service.harness import Postgres, Server, postgres_programs


def need(found, what):
    if not found:
        assert not os.environ.get("CI"), f"{what} must be installed in CI"
        pytest.skip(f"{what} is not installed")
    return found


@pytest.fixture(scope="session")
def postgres():
    need(postgres_programs(), "PostgreSQL")
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def chromium():
    return need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_store(request, tmp_path_factory):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database
    return lambda: str(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def running(new_store):
    with Server(new_store(), "--explorer", "epsilon-greedy:epsilon=0", "--workers", 2) as server:
        server.defaults = server.configure()
        yield server


@pytest.fixture
def server(running):
    """A server of two workers with no events, an untrained model and the default settings."""
    running.expect(204, "DELETE", "/logs")
    running.expect(204, "DELETE", "/model")
    running.configure(**running.defaults)
    return running
