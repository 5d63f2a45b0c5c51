"""The API's description in OpenAPI 3.1."""

from typing import Any

import msgspec

from feint.service.keys import KEY_HEADER
from feint.service.protocol import ErrorResponse, Id
from feint.service.routes import OPERATIONS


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
    for name, method, path, summary, status, takes, gives in OPERATIONS:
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
        if "{eventId}" in path:
            parameter = {"name": "eventId", "in": "path", "required": True}
            entry["parameters"] = [parameter | {"schema": schema_of[Id]}]
        if name == "health":
            entry["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "feint",
            "version": "1.0",
            "description": "Azure Personalizer's API. Its calls are also served under "
            "/personalizer and /personalizer/v1.1-preview.N.",
        },
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": KEY_HEADER}},
        },
    }
