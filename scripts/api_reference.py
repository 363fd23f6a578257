"""Turns the OpenAPI document on standard input into docs/api-reference.md on standard output."""

import json
import sys
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

INTRODUCTION = """\
# API reference

This page lists every route and field of the native API. The [API guide](api.md) explains how to use
them, and a server has the same facts as an OpenAPI document at `/openapi.json`. `make format`
generates this page from that document, so make changes in the tables in `src/api/native`.

A route needs an API key unless it says otherwise. Any route can answer with an [Error](#error), or
under `/v1/sessions` with a [StreamError](#streamerror). In the tables of fields, `a.b` is the field
`b` of the object `a`, and `a[].b` is the field `b` of each item of the array `a`. A field that is
marked *required* must be in a request, and is always in a reply.
"""

LIMITS = [
    ("minimum", "maximum", ""),
    ("minLength", "maxLength", " bytes"),
    ("minItems", "maxItems", " items"),
    ("minProperties", "maxProperties", " entries"),
]


def code(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def limits_of(schema: Json) -> Iterator[str]:
    for low, high, unit in LIMITS:
        if low in schema and high in schema:
            yield f"{schema[low]} to {schema[high]}{unit}"
        elif low in schema:
            yield f"{schema[low]} or more{unit}"
        elif high in schema:
            yield f"up to {schema[high]}{unit}"
    if "format" in schema:
        yield schema["format"]
    if "pattern" in schema:
        yield f"matching {code(schema['pattern'])}"


def kind_of(schema: Json) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "oneOf" in schema:
        return " or ".join(map(type_of, schema["oneOf"]))
    if "enum" in schema:
        return "one of " + ", ".join(map(code, schema["enum"]))
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    if "items" in schema:
        types = [f"array of {type_of(schema['items'])}", *types[1:]]
    if isinstance(schema.get("additionalProperties"), dict):
        types = [f"map of {type_of(schema['additionalProperties'])}", *types[1:]]
    return " or ".join(types)


def type_of(schema: Json) -> str:
    limits = ", ".join(limits_of(schema))
    return f"{kind_of(schema)} ({limits})" if limits else kind_of(schema)


def row(name: str, schema: Json, description: str, is_required: bool) -> str:
    if "default" in schema:
        description += f" The default is {code(schema['default'])}."
    cells = [name + (" *required*" if is_required else ""), type_of(schema), description]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def field_rows(schema: Json, prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        path = prefix + name
        yield row(code(path), field, field["description"], name in schema.get("required", []))
        yield from field_rows(field, f"{path}.")
        yield from field_rows(field.get("items", {}), f"{path}[].")
        yield from field_rows(field.get("additionalProperties") or {}, f"{path}.*.")


def table(heading: str, rows: list[str]) -> Iterator[str]:
    if rows:
        yield "\n".join([f"| {heading} | Type | Description |", "|---|---|---|", *rows])


def fields_of(schema: Json) -> Iterator[str]:
    yield from table("Field", list(field_rows(schema)))
    if schema.get("additionalProperties") is False:
        yield "Any other field is refused."


def describe_content(lead: str, content: Json) -> Iterator[str]:
    forms = []
    for media_type, media in content.items():
        if media_type == "application/json":
            forms.append(f"JSON, {type_of(media['schema'])}")
        elif media_type == "text/event-stream":
            forms.append(f"a stream of {type_of(media['schema'])}")
        else:
            forms.append(code(media_type))
    yield f"{lead} Content: {'; or '.join(forms)}." if forms else lead
    yield from fields_of(content.get("application/json", {}).get("schema", {}))


def access_of(operation: Json) -> str:
    if operation.get("x-admin-only"):
        return "This route needs an admin key."
    if "security" not in operation:
        return ""
    if operation["security"]:
        return "This route needs the session's token."
    return "This route needs no key."


def describe_operation(method: str, path: str, operation: Json) -> Iterator[str]:
    yield f"### `{method.upper()} {path}`"
    sentences = [operation["summary"] + ".", operation.get("description"), access_of(operation)]
    yield " ".join(filter(None, sentences))
    parameters = []
    for each in operation["parameters"]:
        name = f"{code(each['name'])} ({each['in']})"
        is_required = each["in"] != "path" and each.get("required", False)
        parameters.append(row(name, each["schema"], each["description"], is_required))
    yield from table("Parameter", parameters)
    if body := operation.get("requestBody"):
        lead = "**Body.**" if body["required"] else "**Body (optional).**"
        yield from describe_content(lead, body["content"])
    for status, reply in operation["responses"].items():
        if "$ref" not in reply:
            title = "Reply" if status == "default" else f"Reply {status}"
            lead = f"**{title}.** {reply['description']}"
            yield from describe_content(lead, reply.get("content", {}))


def describe_schema(name: str, schema: Json) -> Iterator[str]:
    yield f"### {name}"
    if "properties" in schema or "oneOf" in schema:
        yield schema["description"]
    else:
        yield f"{schema['description']} Type: {type_of(schema)}."
    for variant in schema.get("oneOf", [schema]):
        yield from fields_of(variant)


def paragraphs(document: Json) -> Iterator[str]:
    sections: dict[str, list[str]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            section = sections.setdefault(operation["tags"][0], [])
            section.extend(describe_operation(method, path, operation))
    for name, schema in sorted(document["components"]["schemas"].items()):
        sections.setdefault("Schemas", []).extend(describe_schema(name, schema))

    yield INTRODUCTION.rstrip()
    yield "\n".join(f"- [{title}](#{title.lower().replace(' ', '-')})" for title in sections)
    for title, section in sections.items():
        yield f"## {title}"
        yield from section


if __name__ == "__main__":
    print("\n\n".join(paragraphs(json.load(sys.stdin))))
