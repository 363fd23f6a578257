"""Holds every reply and event that the tests see against the server's own OpenAPI document."""

import re
from functools import cache

from jsonschema import Draft202012Validator


def closed(node):
    """Clients must allow for new fields, but each one that we send has to be documented."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: closed(value) for key, value in node.items()}
    if node.get("type") in ("object", ["object", "null"]) and "properties" in node:
        node["additionalProperties"] = False
    return node


class Contract:
    def __init__(self, document):
        self.document = closed(document)
        self.patterns = {
            re.compile(re.sub(r"{\w+}", "[^/:]+", path)): path for path in document["paths"]
        }
        self.validator = cache(self.validator)

    def validator(self, pointer):
        return Draft202012Validator({"$ref": pointer, **self.document})

    def check_event(self, event):
        self.validator("#/components/schemas/Event").validate(event)

    def check(self, response):
        method, status = response.request.method.lower(), response.status_code
        path = response.request.url.path.removeprefix("/api")
        route = next((p for pattern, p in self.patterns.items() if pattern.fullmatch(path)), "")
        operation = self.document["paths"].get(route, {}).get(method)
        assert response.headers["x-request-id"]
        if not operation:
            assert status in (400, 404, 405), f"{method} {path} is not documented"
            name = "StreamError" if path.startswith("/v1/sessions/") else "Error"
            pointer = f"#/components/responses/{name}"
        else:
            key = str(status) if status < 400 else f"{status // 100}XX"
            assert key in operation["responses"], f"{status} of {method} {path} is not documented"
            own = f"#/paths/{route.replace('/', '~1')}/{method}/responses/{key}"
            pointer = operation["responses"][key].get("$ref", own)
        if status == 204 or method == "head":
            return
        if (media := response.headers["content-type"]) != "application/json":
            assert media in operation["responses"][key]["content"]
            return
        response.read()
        self.validator(f"{pointer}/content/application~1json/schema").validate(response.json())
