"""MCP's transports, with messages that no SDK would send."""

import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from harness import PATIENCE, eventually
from mcp_wire import (
    INITIALIZE,
    begin,
    check_cancelling,
    client_of,
    encoded,
    post,
    request,
    run,
)
from serving import by_name, serve_in

META = "io.modelcontextprotocol/"
NEWEST = "2026-07-28"


def newer(method, version=NEWEST, **params):
    meta = {f"{META}protocolVersion": version, f"{META}clientCapabilities": {}}
    return request(method, _meta=meta, **params)


MALFORMED = [
    (b"{", None, -32700),
    (b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}', None, -32700),
    (b'{"jsonrpc": "2.0", "id": 1, "id": 2, "method": "ping"}', None, -32700),
    (b"[" * 5000, None, -32700),
    ([0] * 20000, None, -32600),
    (7, None, -32600),
    ({}, None, -32600),
    ([request("ping")], None, -32600),
    (request("ping", None), None, -32600),
    (request("ping", 1.5), None, -32600),
    ({"id": "a", "method": "ping"}, "a", -32600),
    (request(7), 1, -32600),
    ({**request("ping"), "params": []}, 1, -32600),
    (request("resources/list"), 1, -32601),
    (request("initialize"), 1, -32602),
    (request("tools/call"), 1, -32602),
    (request("tools/call", name="run", arguments="ls"), 1, -32602),
    (request("server/discover"), 1, -32602),
    (request("tools/list", _meta={f"{META}protocolVersion": NEWEST}), 1, -32602),
    (newer("tools/list", "2099-01-01"), 1, -32022),
]
UNANSWERED = [
    {"jsonrpc": "2.0", "method": "notifications/initialized"},
    {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 99}},
    {"jsonrpc": "2.0", "method": "notifications/cancelled"},
    {"jsonrpc": "2.0", "id": 5, "result": {}},
]


def test_stdio_answers_what_is_malformed_and_goes_on(server):
    cases = [*MALFORMED, (b" " * (5 << 20), None, -32600)]
    lines = [*(case[0] for case in cases), *UNANSWERED, b"\r", *[request("ping", "p")] * 200]
    result = server.cli("mcp", input=b"\n".join(map(encoded, lines)))
    replies = [json.loads(line) for line in result.stdout.splitlines()]
    got = [(reply["id"], reply.get("error", {}).get("code")) for reply in replies]
    wanted = [case[1:] for case in cases] + [("p", None)] * 200
    assert (result.returncode, sorted(got, key=str)) == (0, sorted(wanted, key=str))


def test_a_signal_ends_stdio_and_its_sandbox_while_a_command_runs(server, api):
    before = api.sandbox_ids()
    with server.spawn_cli("mcp", stdin=subprocess.PIPE) as process:
        process.stdin.write(encoded(run("sleep 777")) + b"\n" + encoded(run("true", 2)) + b"\n")
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["id"] == 2
        assert api.sandbox_ids() != before
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60 * PATIENCE), process.stdout.read()) == (0, b"")
    eventually(lambda: api.sandbox_ids() == before)


@pytest.fixture
def http(server):
    with client_of(server) as client:
        yield client


def test_http_answers_what_is_malformed(http):
    begin(http)
    for message, number, code in MALFORMED:
        reply = post(http, message).json()
        assert (reply["id"], reply["error"]["code"]) == (number, code), message
    for message in UNANSWERED:
        response = post(http, message)
        assert (response.status_code, response.content) == (202, b"")
    assert post(http, b"{").status_code == 400
    assert post(http, b" " * (5 << 20)).status_code == 413
    assert post(http, encoded(INITIALIZE).ljust(257 << 10)).status_code == 413
    assert http.post("/mcp?internet=false", json=INITIALIZE).status_code == 400
    assert post(http, INITIALIZE, {"Content-Type": "text/plain"}).status_code == 415
    assert http.get("/mcp").status_code == 405


def test_versions_and_sessions(http):
    for asked, given in [("2024-11-05", "2024-11-05"), ("1999-01-01", "2025-11-25")]:
        reply = post(http, request("initialize", protocolVersion=asked)).json()
        assert reply["result"]["protocolVersion"] == given
    assert post(http, request("ping")).status_code == 400
    assert post(http, request("ping"), {"Mcp-Session-Id": "0" * 32}).status_code == 404

    good = {"MCP-Protocol-Version": NEWEST, "Mcp-Method": "tools/call", "Mcp-Name": "list"}
    call = newer("tools/call", name="list")
    assert post(http, call, good).json()["result"]["resultType"] == "complete"
    for name in good:
        response = post(http, call, {**good, name: "other"})
        assert (response.status_code, response.json()["error"]["code"]) == (400, -32020)
    assert post(http, newer("ping"), {**good, "Mcp-Method": "ping"}).status_code == 404
    refusal = post(http, INITIALIZE, {"MCP-Protocol-Version": "2099-01-01"})
    assert (refusal.status_code, refusal.json()["error"]["data"]["supported"][0]) == (400, NEWEST)


def test_the_key_the_origin_and_the_settings_are_checked(server, http):
    for key in ("", "Bearer e2b_00"):
        response = post(http, INITIALIZE, {"Authorization": key})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert post(http, INITIALIZE, {"Origin": server.url}).status_code == 200
    for headers in [
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://rebound.test", "Host": "rebound.test"},
    ]:
        assert post(http, INITIALIZE, headers).status_code == 403
    for query in ["denny=a.test", "allow=a%20b", "allow", "secret=A", "vcpu=x", "idle_timeout=0"]:
        assert post(http, INITIALIZE, query=f"?{query}").status_code == 400, query


@pytest.mark.slow
def test_a_slow_reply_becomes_a_stream_with_heartbeats(api, http):
    begin(http)
    with http.stream("POST", "/mcp", content=encoded(run("until rm go; do sleep 1; done"))) as slow:
        lines = slow.iter_lines()
        assert (slow.headers["Content-Type"], next(lines)) == ("text/event-stream", ":")
        post(http, run("touch go", 2))
        [data] = [line[5:] for line in lines if line.startswith("data:")]
    assert json.loads(data)["result"]["structuredContent"]["exit_code"] == 0


def test_a_notice_cancels_a_request_that_stays_open(server, api, http):
    with client_of(server) as other:
        check_cancelling(api, http, other)


def test_simultaneous_forks_stay_within_the_limit(own_server):
    api = own_server.start("--max-memory", "64G").api  # or a small host would refuse them first
    calls = [request("tools/call", n, name="fork", arguments={"count": 9}) for n in (2, 3)]
    with client_of(own_server) as http, ThreadPoolExecutor(2) as pool:
        begin(http)
        parent = post(http, run("true")).json()["result"]["structuredContent"]["sandbox"]
        replies = pool.map(lambda call: post(http, call, {"Accept": "application/json"}), calls)
        results = [reply.json()["result"] for reply in replies]
    refusals = [each["content"][0]["text"] for each in results if each.get("isError")]
    assert refusals
    assert all("16 forks" in each for each in refusals), refusals
    granted = {
        name for each in results for name in each.get("structuredContent", {}).get("forks", [])
    }
    eventually(lambda: set(api.sandbox_ids()) == {parent, *granted})
    assert api.sandbox(parent).state() == "running"


@contextmanager
def withholding_the_outcome_of_forks(http):
    """A proxy that holds each question about one until `released`, and then answers 502."""

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if proxy.forks and self.path.startswith("/v1/operations/"):
                proxy.asked.set()
                proxy.released.wait()
                reply = httpx.Response(502)
            else:
                reply = http.request(
                    self.command, self.path, content=body, headers={**self.headers}
                )
            if self.path.endswith(":fork"):
                proxy.forks = set(reply.json()["sandbox_ids"])
            self.wfile.write(b"HTTP/1.0 %d Relayed\r\n\r\n%b" % (reply.status_code, reply.content))

        do_POST = do_DELETE = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.forks, proxy.asked, proxy.released = set(), threading.Event(), threading.Event()
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy
        finally:
            proxy.released.set()
            proxy.shutdown()


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_an_unfinished_fork_call_leaves_no_forks(server, api, http, ending):
    before = set(api.sandbox_ids())
    call = request("tools/call", name="fork", arguments={"count": 2})
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    with withholding_the_outcome_of_forks(http) as proxy:
        env = {
            "AIRLOCK_URL": f"http://127.0.0.1:{proxy.server_port}",
            "AIRLOCK_TOKEN": server.token,
        }
        with server.spawn_cli("mcp", stdin=subprocess.PIPE, env=env, bufsize=0) as process:
            process.stdin.write(encoded(call) + b"\n")
            assert proxy.asked.wait(120 * PATIENCE)
            assert len(proxy.forks & set(api.sandbox_ids())) == 2
            if ending == "cancelled":
                process.stdin.write(encoded(notice) + b"\n")
            else:
                proxy.released.set()
                assert json.loads(process.stdout.readline())["result"]["isError"]
            eventually(lambda: not proxy.forks & set(api.sandbox_ids()))
            (parent,) = set(api.sandbox_ids()) - before
            assert api.sandbox(parent).state() == "running"
            assert process.communicate(timeout=60 * PATIENCE)[0] == b""
    eventually(lambda: parent not in api.sandbox_ids())


def test_a_guests_own_mcp_path_is_the_guests(server, sandbox, http):
    serve_in(sandbox)
    response = http.get("/mcp", headers=by_name(sandbox))
    assert (response.status_code, response.json()["line"]) == (200, "GET /mcp")
