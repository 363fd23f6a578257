"""The flow that SPACE documents, as a client that knows nothing of Airlock would write it."""

import base64
import json
import uuid
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from harness import BUILD, eventually, tool
from openapi_spec_validator import validate

from client import expect

OPENER = build_opener(ProxyHandler({}))


@pytest.mark.main_path
def test_create_command_stream_delete(server):
    def call(method, path, body=None):
        headers = {"Authorization": f"Bearer {server.token}", "Accept": "application/json"}
        if method != "GET":
            headers["Idempotency-Key"] = str(uuid.uuid4())
        if body:
            headers["Content-Type"] = "application/json"
        data = json.dumps(body).encode() if body else None
        with OPENER.open(Request(server.url + path, data, headers, method=method)) as response:
            return json.load(response)

    def await_success(accepted):
        path = f"/v1/operations/{accepted['operation_id']}"
        eventually(lambda: call("GET", path)["state"] == "succeeded")

    accepted = call("POST", "/v1/sandboxes", {"template": "seed:latest", "runtime": "fc"})
    await_success(accepted)
    sandbox = f"/v1/sandboxes/{accepted['sandbox_id']}"
    assert call("GET", sandbox)["state"] == "running"
    assert call("GET", f"{sandbox}/processes?limit=1") == {"data": [], "next_cursor": None}

    command = call("POST", f"{sandbox}/commands", {"command": ["echo", "hi"], "timeout": "30s"})
    assert command["attach"]["events_url"] == f"/v1/sessions/{command['session_id']}/events"
    headers = {"Authorization": f"Bearer {command['attach']['token']}"}
    with OPENER.open(Request(server.url + command["attach"]["events_url"], None, headers)) as body:
        assert body.headers["Cache-Control"] == "no-cache"
        events = [json.loads(line[5:]) for line in body if line.startswith(b"data:")]
    order = ["attached", "process_started", "stdout", "process_exited", "closed"]
    assert [event["type"] for event in events] == order
    assert base64.b64decode(events[2]["data_base64"]) == b"hi\n"
    assert (events[3]["exit_code"], events[3]["output_truncated"]) == (0, False)
    assert events[4]["reason"] == "backend_closed"

    await_success(call("DELETE", sandbox))
    assert accepted["sandbox_id"] not in server.api.sandbox_ids()


@pytest.mark.main_path
def test_the_served_document_is_valid_and_the_printed_one(api):
    served = expect(api.get("/openapi.json"), 200)
    validate(served)
    assert served == expect(api.get("/openapi-m1.json"), 200)
    assert served == json.loads(tool(BUILD / "openapi-document"))


def test_the_other_root_and_request_ids(api):
    assert "data" in expect(api.get("/api/v1/sandboxes"), 200)
    for headers, want in [
        ({"x-request-id": "a.b:c", "x-correlation-id": "other"}, "a.b:c"),
        ({"x-correlation-id": "other"}, "other"),
        ({"x-request-id": "not allowed"}, "req_"),
    ]:
        response = api.get("/v1/nowhere", headers=headers)
        assert response.headers["x-request-id"].startswith(want)
        assert response.json()["request_id"] == response.headers["x-request-id"]
