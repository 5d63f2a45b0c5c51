"""The table of HTTP operations, from which both routing and the OpenAPI description follow."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from feint.service.keys import Access
from feint.service.protocol import (
    LogProperties,
    ModelProperties,
    ModelVersion,
    MultiSlotRankResponse,
    MultiSlotRewardRequest,
    RankResponse,
    Refusal,
    RewardRequest,
)
from feint.store.locations import DEFAULT_LOOP
from feint.store.requests import MultiSlotRankRequest, RankRequest
from feint.store.settings import Settings

BASE = "/personalizer/v1.0"
LOOP = "/loops/{loop}"
# The path comes decoded, so an event's id may hold slashes.
_PATH = re.compile(
    r"(?:/+loops/([^/]+))?(?:/*(?i:/personalizer(?:/v1\.0|/v1\.1-preview\.[1-3])?)(?=/))?"
    r"(?:((?:/multislot)?/events)/(.*)(/\w+)|(/model/versions)/([^/]+)(/\w+|)|(.*))",
    re.DOTALL,
)


class Operation(NamedTuple):
    name: str
    call: str  # its method and its path
    summary: str
    status: int = 200
    takes: Any = None  # a JSON type, or a media type
    gives: Any = None
    needs: Access = Access.LOOP

    @property
    def method(self) -> str:
        return self.call.split()[0]

    @property
    def path(self) -> str:
        return self.call.split()[1]


def _on_events(
    name: str, path: str, summary: str, takes: Any = None, gives: Any = None
) -> Operation:
    status = 201 if gives else 204
    return Operation(name, f"POST {BASE}{path}", summary, status, takes, gives, Access.RANK)


def _on_loops(name: str, call: str, summary: str, status: int = 200, **bodies: Any) -> Operation:
    return Operation(name, call, summary, status, **bodies, needs=Access.SERVER)


_FILE = "application/octet-stream"
_ANY = dict[str, Any]
_SETTINGS, _MODEL = f"{BASE}/configurations/service", f"{BASE}/model"
_EVENT, _VERSIONS = "/events/{eventId}", f"{_MODEL}/versions"

OPERATIONS = [
    _on_events("rank", "/rank", "Choose an action", RankRequest, RankResponse),
    _on_events("reward", f"{_EVENT}/reward", "Report a reward", RewardRequest),
    _on_events("activate", f"{_EVENT}/activate", "Confirm a deferred event"),
    _on_events("withdraw", f"{_EVENT}/withdraw", "Say that an event was not shown"),
    _on_events(
        "rank_slots", "/multislot/rank", "Fill slots", MultiSlotRankRequest, MultiSlotRankResponse
    ),
    _on_events(
        "reward_slots", f"/multislot{_EVENT}/reward", "Reward slots", MultiSlotRewardRequest
    ),
    _on_events("activate_slots", f"/multislot{_EVENT}/activate", "Confirm every slot"),
    Operation("get_settings", f"GET {_SETTINGS}", "Read the settings", gives=Settings),
    Operation("put_settings", f"PUT {_SETTINGS}", "Change some settings", 200, Settings, Settings),
    Operation("export_model", f"GET {_MODEL}", "Download the bandit", gives=_FILE),
    Operation("import_model", f"PUT {_MODEL}", "Go on with a saved bandit", 204, _FILE),
    Operation("reset_model", f"DELETE {_MODEL}", "Go on with an untrained bandit", 204),
    Operation("model_properties", f"GET {_MODEL}/properties", "Its dates", gives=ModelProperties),
    Operation("list_versions", f"GET {_VERSIONS}", "Earlier models", gives=list[ModelVersion]),
    Operation("save_version", f"POST {_VERSIONS}", "Keep the model", 201, gives=ModelVersion),
    Operation("export_version", f"GET {_VERSIONS}/{{version}}", "Download one", gives=_FILE),
    Operation("restore_version", f"POST {_VERSIONS}/{{version}}/restore", "Roll back", 204),
    Operation("log_properties", f"GET {BASE}/logs/properties", "Its dates", gives=LogProperties),
    Operation("delete_log", f"DELETE {BASE}/logs", "Delete every event", 204),
    Operation("dashboard", "GET /", "The dashboard", gives="text/html"),
    Operation("health", "GET /health", "Whether commits work", gives=_ANY, needs=Access.NONE),
    Operation("metrics", "GET /metrics", "Metrics for Prometheus", gives="text/plain"),
    Operation("openapi", "GET /openapi.json", "This description", gives=_ANY),
    Operation("get_loop", f"GET {LOOP}", "Read a loop's settings", gives=_ANY),
    _on_loops("put_loop", f"PUT {LOOP}", "Change a loop, or make it (201)", takes=_ANY, gives=_ANY),
    _on_loops("delete_loop", f"DELETE {LOOP}", "Delete a loop, its log and its models", 204),
    _on_loops("list_loops", "GET /loops", "Every loop", gives=list[_ANY]),
]


class Target(NamedTuple):
    """What a path names."""

    loop: str
    template: str
    argument: str = ""  # an event's id, or a version's number


class Request(NamedTuple):
    """A call that a worker passes to its parent."""

    target: Target
    access: Access
    body: bytes
    url: str  # the loop's, as the client reached it


def parse(path: str) -> Target:
    found = _PATH.fullmatch(path)
    assert found
    loop, events, id, verb, versions, number, action, rest = found.groups()
    if events:
        return Target(loop or DEFAULT_LOOP, f"{events}/{{eventId}}{verb}", id)
    if versions:
        return Target(loop or DEFAULT_LOOP, f"{versions}/{{version}}{action}", number)
    return Target(loop or DEFAULT_LOOP, rest.rstrip("/") or rest or LOOP)


@lru_cache(maxsize=len(OPERATIONS))
def route(method: str, template: str) -> Operation:
    methods = {one.method: one for one in OPERATIONS if one.path.removeprefix(BASE) == template}
    if not methods:
        message = f"nothing is served at {template[:200]!r}. See /openapi.json."
        raise Refusal(404, "ResourceNotFound", message)
    if method not in methods:
        allowed = ", ".join(methods)
        message = f"{method} is not served at this path. Use {allowed}."
        raise Refusal(405, "OperationNotAllowed", message, ("allow", allowed))
    return methods[method]
