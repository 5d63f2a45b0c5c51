import os
import shutil

import pytest
from service.harness import GREEDY, Postgres, Server, postgres_programs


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


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


def pytest_generate_tests(metafunc):
    """A test runs on both kinds of store, unless its module names its `STORES`."""
    if "new_store" in metafunc.fixturenames:
        stores = getattr(metafunc.module, "STORES", ["sqlite", "postgresql"])
        metafunc.parametrize("new_store", stores, indirect=True, scope="session")


@pytest.fixture(scope="session")
def new_store(request, tmp_path_factory):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_schema
    return lambda: str(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def running(new_store):
    with Server(new_store(), "--explorer", GREEDY, "--workers", 2) as server:
        server.defaults = server.configure()
        yield server


@pytest.fixture
def server(running):
    """A server of two workers with no events, an untrained model and the default settings."""
    running.expect(204, "DELETE", "/logs")
    running.expect(204, "DELETE", "/model")
    running.configure(**running.defaults)
    return running


@pytest.fixture
def loop(running):
    """A new loop in the same server."""
    yield running.new_loop("fresh", explorer=GREEDY)
    running.call("DELETE", "/loops/fresh")
