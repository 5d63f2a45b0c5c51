"""The table of HTTP operations, from which both routing and the OpenAPI description follow."""

import re
from functools import cache
from typing import Any, NamedTuple

from feint.service.protocol import (
    LogProperties,
    ModelProperties,
    RankRequest,
    RankResponse,
    Refusal,
    RewardRequest,
)
from feint.service.settings import Settings

BASE = "/personalizer/v1.0"
_ANY_BASE = re.compile(r"/*/personalizer(?:/v1\.0|/v1\.1-preview\.[1-3])?(/.*)", re.S | re.I)
_EVENT = re.compile(r"/events/(.*)/(reward|activate)", re.S)


class Operation(NamedTuple):
    name: str
    method: str
    path: str
    summary: str
    status: int = 200
    takes: Any = None  # a JSON type, or a media type
    gives: Any = None


_MODEL, _SETTINGS = "application/octet-stream", f"{BASE}/configurations/service"
_ONE_EVENT = f"{BASE}/events/{{eventId}}"

OPERATIONS = [
    Operation("rank", "POST", f"{BASE}/rank", "Choose an action", 201, RankRequest, RankResponse),
    Operation("reward", "POST", f"{_ONE_EVENT}/reward", "Report a reward", 204, RewardRequest),
    Operation("activate", "POST", f"{_ONE_EVENT}/activate", "Confirm a deferred event", 204),
    Operation("get_settings", "GET", _SETTINGS, "Read the settings", gives=Settings),
    Operation("put_settings", "PUT", _SETTINGS, "Change some settings", 200, Settings, Settings),
    Operation("export_model", "GET", f"{BASE}/model", "Download the bandit", gives=_MODEL),
    Operation("reset_model", "DELETE", f"{BASE}/model", "Go on with an untrained bandit", 204),
    Operation(
        "model_properties",
        "GET",
        f"{BASE}/model/properties",
        "When the model began and last learned",
        gives=ModelProperties,
    ),
    Operation(
        "log_properties", "GET", f"{BASE}/logs/properties", "The log's dates", gives=LogProperties
    ),
    Operation("delete_log", "DELETE", f"{BASE}/logs", "Delete every event", 204),
    Operation("dashboard", "GET", "/", "The dashboard", gives="text/html"),
    Operation("health", "GET", "/health", "Whether the store takes commits", gives=dict[str, str]),
    Operation("metrics", "GET", "/metrics", "Metrics for Prometheus", gives="text/plain"),
    Operation("openapi", "GET", "/openapi.json", "This description", gives=dict[str, Any]),
]


def route(method: str, path: str) -> tuple[str, str]:
    """The name of the operation that a request asks for, and the event id in its path."""
    template, event_id = path, ""
    if based := _ANY_BASE.fullmatch(path):
        rest = based[1]
        if rest.startswith("/multislot/"):
            message = "multi-slot calls are not served. Send a rank request for each slot."
            raise Refusal(400, "InvalidMultiSlotApiAccess", message)
        # The path comes decoded, so an id may hold slashes.
        if event := _EVENT.fullmatch(rest):
            template, event_id = f"{_ONE_EVENT}/{event[2]}", event[1]
        else:
            template = BASE + rest
    methods = _by_path().get(template)
    if methods is None:
        message = f"nothing is served at {path[:200]!r}. See /openapi.json."
        raise Refusal(404, "ResourceNotFound", message)
    if method not in methods:
        allowed = ", ".join(methods)
        message = f"{method} is not served at this path. Use {allowed}."
        raise Refusal(405, "OperationNotAllowed", message, ("allow", allowed))
    return methods[method], event_id


@cache
def _by_path() -> dict[str, dict[str, str]]:
    paths: dict[str, dict[str, str]] = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method] = operation.name
    return paths
