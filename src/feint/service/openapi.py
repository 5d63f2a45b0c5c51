"""The API's description in OpenAPI 3.1."""

import re
from typing import Any

import msgspec

from feint.service.keys import KEY_HEADER, Access
from feint.service.protocol import ErrorResponse
from feint.service.routes import OPERATIONS
from feint.store.requests import Id


def describe() -> dict[str, Any]:
    bodies = [body for operation in OPERATIONS for body in (operation.takes, operation.gives)]
    types = [Id, ErrorResponse, *(body for body in bodies if body and not isinstance(body, str))]
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(types, schemas, strict=True))

    def content(body: Any) -> dict[str, Any]:
        if isinstance(body, str):
            return {"content": {body: {}}}
        return {"content": {"application/json": {"schema": schema_of[body]}}} if body else {}

    paths: dict[str, dict[str, Any]] = {}
    for name, call, summary, status, takes, gives, needs in OPERATIONS:
        method, path = call.split()
        entry = paths.setdefault(path, {})[method.lower()] = {
            "operationId": name,
            "summary": summary,
            "responses": {
                str(status): {"description": "Done", **content(gives)},
                "default": {"description": "Refused", **content(ErrorResponse)},
            },
        }
        if takes:
            entry["requestBody"] = {"required": True, **content(takes)}
        if found := re.search(r"{(\w+)}", path):
            parameter = {"name": found[1], "in": "path", "required": True}
            entry["parameters"] = [parameter | {"schema": schema_of[Id]}]
        if needs == Access.NONE:
            entry["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "feint",
            "version": "1.0",
            "description": "Azure Personalizer's API. Its calls are also served under "
            "/personalizer and /personalizer/v1.1-preview.N. The root is the default loop, and "
            "/loops/NAME is the root of another.",
        },
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": KEY_HEADER}},
        },
    }
