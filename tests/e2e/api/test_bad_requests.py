import re
import socket

import pytest
from harness import PATIENCE

from client import details, expect

JSON = {"Content-Type": "application/json"}
NO_SANDBOX = "/v1/sandboxes/sbx_01900000-0000-7000-8000-00000000000a"


@pytest.fixture(autouse=True)
def nothing_is_harmed(server, shared_sandbox):
    before = server.api.sandbox_ids()
    yield
    assert server.api.sandbox_ids() == before
    assert shared_sandbox.info()["state"] == "running"


def exchange(server, request):
    with socket.create_connection(("127.0.0.1", server.port), 40 * PATIENCE) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def create_head(server, *fields):
    lines = ["POST /v1/sandboxes HTTP/1.1", "Host: a", f"Authorization: Bearer {server.token}"]
    return "\r\n".join([*lines, "Content-Type: application/json", *fields, "", ""]).encode()


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"", 400),
        (b"{} x", 400),
        (b'{"name": "\xff"}', 400),
        (b'{"name": "a\\u0000b"}', 400),
        (b'{"name": "a", "name": "b"}', 400),
        (b'{"resources": {"vcpu": 99999999999999999999}}', 400),
        pytest.param(b"[" * 10000, 400, id="endless-nesting"),
        pytest.param(b'{"x": [' + b"{}," * 20000 + b"{}]}", 413, id="many-values"),
        pytest.param(b"[" * 2047 + b"]" * 2047, 422, id="deep-nesting"),
        pytest.param(b" " * (2 * 2**20 + 1), 413, id="oversize"),
        (b"[]", 422),
        (b'{"template": 1}', 422),
        (b'{"runtime": "other"}', 422),
        (b'{"env": {"A": 1}}', 422),
        (b'{"metadata": {"a": 1.5}}', 422),
        (b'{"metadata": {"a": {}}}', 422),
        (b'{"resources": {"vcpu": "2"}}', 422),
        (b'{"snapshot": 1}', 422),
        (b'{"idle_timeout": 60}', 422),
        (b'{"auto_lifecycle": []}', 422),
    ],
)
def test_a_malformed_body(server, body, status):
    error = expect(server.api.post("/v1/sandboxes", content=body, headers=JSON), status)
    assert (error["code"], error["retryable"]) == ("invalid_request", False)


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"template": "../x"}, "template"),
        ({"name": "n" * 257}, "name"),
        ({"env": {"A=B": ""}}, "env"),
        ({"env": {"A": "v" * 8193}}, "env"),
        ({"env": {f"V{i}": "" for i in range(257)}}, "env"),
        ({"env": {f"V{i}": "v" * 8192 for i in range(8)}}, "env"),
        ({"metadata": {"k" * 129: 1}}, "metadata"),
        ({"resources": {"vcpu": 0}}, "resources.vcpu"),
        ({"resources": {"vcpu": -(2**63)}}, "resources.vcpu"),
        ({"resources": {"memory_mib": 511}}, "resources.memory_mib"),
        ({"resources": {"disk_mib": 2**21 + 1}}, "resources.disk_mib"),
        ({"runtime": "gvisor"}, "runtime"),
        ({"idle_timeout": "0s"}, "idle_timeout"),
        ({"network_policy": {"egress": {"allow": [{"ip": "a.test"}]}}}, "network_policy"),
    ],
)
def test_a_create_out_of_limits_names_the_field(server, body, field):
    assert details(expect(server.api.post("/v1/sandboxes", json=body), 400)) == {"field": field}


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"command": None}, None),
        ({"command": "ls"}, None),
        ({"command": [1]}, None),
        ({"timeout": 5}, None),
        ({"command": []}, "command"),
        ({"command": ["x"] * 4097}, "command"),
        ({"command": ["x" * 262144]}, "command"),
        ({"timeout": "0s"}, "timeout"),
        ({"cwd": "/a\nb"}, "cwd"),
        ({"cwd": "C:\\a"}, "cwd"),
        ({"env": {"1é": ""}}, "env"),
        ({"pty": {"cols": 0, "rows": 24}}, "cols"),
    ],
)
def test_a_bad_command(shared_sandbox, body, field):
    path = f"{shared_sandbox.path}/commands"
    response = shared_sandbox.api.post(path, json={"command": ["true"], **body})
    assert details(expect(response, 400 if field else 422)).get("field") == field


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        (":fork", {"count": 0}, 400),
        (":fork", {"count": -1}, 400),
        (":fork", {"count": 101}, 400),
        (":fork", {"count": "2"}, 422),
        ("/snapshots", {"label": "l" * 129}, 400),
        ("/snapshots", {"label": "a/b"}, 400),
        ("/snapshots", {"label": "checkpoint"}, 400),
        ("/snapshots", {"label": 1}, 422),
        ("/snapshots", {"snapshot_type": "memory"}, 422),
        (":rollback", {}, 422),
        (":rollback", {"snapshot_name": "a", "auto_restart": "yes"}, 422),
        (":enable_snapshots", {"interval": "0s"}, 400),
        (":enable_snapshots", {"keep": 0}, 400),
        (":set_timeout", {}, 422),
        (":set_timeout", {"timeout": "1.5s"}, 400),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_lifecycle_call(shared_sandbox, route, body, status):
    error = expect(shared_sandbox.api.post(shared_sandbox.path + route, json=body), status)
    assert error["code"] == "invalid_request"


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("method", "path", "options", "status"),
    [
        ("POST", "/v1/sandboxes", {"content": b"{}", "headers": {"Content-Type": "a/b"}}, 415),
        ("POST", "/v1/sandboxes", {"headers": {"Idempotency-Key": "k" * 1025}}, 400),
        ("PUT", "/v1/sandboxes", {}, 405),
        ("GET", "/v1/sandboxes/sbx_1", {}, 400),
        ("GET", "/v1/sandboxes/%00", {}, 400),
        ("GET", "/v1/sandboxes?cursor=%ff", {}, 400),
        ("GET", "/v1/operations/x", {}, 400),
        ("GET", "/v1/snapshots?cursor=x", {}, 400),
        ("GET", NO_SANDBOX, {}, 404),
        ("GET", f"{NO_SANDBOX}/snapshots", {}, 404),
        ("GET", f"{NO_SANDBOX}/lifecycle-events", {}, 404),
        ("GET", f"{NO_SANDBOX}/metrics-stream", {}, 404),
        ("POST", f"{NO_SANDBOX}:dance", {}, 400),
        ("POST", f"{NO_SANDBOX}/processes/p:signal", {"json": {"signal": 65}}, 400),
        ("GET", "/admin/api/v1/orgs/%ff%0a/api-keys", {}, 404),
    ],
)
def test_a_bad_route_or_header(server, method, path, options, status):
    expect(server.api.request(method, path, **options), status)


@pytest.mark.parametrize(
    ("wire", "status"),
    [
        (b"\x00\x03\x01 hello\r\n\r\n", b"400"),
        (b"GET /healthz HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", b"400"),  # noqa: E501
        pytest.param(b"GET /healthz HTTP/1.1\r\nA: " + b"a" * 40000, b"413", id="long-header"),
    ],
)  # fmt: skip
def test_what_is_not_http_gets_an_error_and_a_close(server, wire, status):
    reply = exchange(server, wire)
    assert reply.split()[1] == status
    assert b'"code":"invalid_request"' in reply


def test_a_broken_tls_handshake_gets_an_alert_and_a_close(server):
    alert_record = 0x15
    assert exchange(server, b"\x16\x03\x01\x00\x05hello")[0] == alert_record


def test_an_endless_chunked_body_is_cut_off(server):
    chunk = b"10000\r\n" + b" " * 0x10000 + b"\r\n"
    reply = exchange(server, create_head(server, "Transfer-Encoding: chunked") + chunk * 40)
    assert reply.startswith(b"HTTP/1.1 413")


def test_an_unread_body_is_never_taken_for_a_request(server):
    hidden = b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
    head = b"POST /v1/sandboxes HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(hidden)
    reply = exchange(server, hidden + head + hidden)
    assert re.findall(rb"HTTP/1.1 (\d+)", reply) == [b"200", b"401"]


def test_stalled_clients_are_timed_out_and_delay_nobody(server, shared_sandbox):
    promising_much = create_head(server, f"Content-Length: {2 * 2**20}") + b"{"
    openings = [b"", b"GET /healthz HT", promising_much] * 150
    connections = [socket.create_connection(("127.0.0.1", server.port), 90) for _ in openings]
    for connection, opening in zip(connections, openings, strict=True):
        connection.sendall(opening)
    assert shared_sandbox.sh("echo served") == "served"
    for connection, opening in zip(connections, openings, strict=True):
        with connection:
            assert connection.makefile("rb").read()[:12] == (b"HTTP/1.1 408" if opening else b"")
