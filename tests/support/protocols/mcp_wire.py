"""MCP's messages by hand, for what no SDK would send."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
from harness import PATIENCE, eventually


def request(method, number=1, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def run(command, number=1):
    return request("tools/call", number, name="run", arguments={"command": command})


def encoded(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


INITIALIZE = request("initialize", protocolVersion="2025-06-18")


def client_of(server):
    headers = {
        "Authorization": f"Bearer {server.token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    options = {"headers": headers, "timeout": 60 * PATIENCE, "trust_env": False}
    return httpx.Client(base_url=server.url, **options)


def post(http, message, headers=None, query=""):
    return http.post(f"/mcp{query}", content=encoded(message), headers=headers)


def begin(http):
    http.headers["Mcp-Session-Id"] = post(http, INITIALIZE).headers["Mcp-Session-Id"]


def sleeps(box):
    return "sleep" in box.sh("cat /proc/[0-9]*/comm 2>&- || :").split()


def check_cancelling(api, one, other):
    """`other` never sees the session begin, nor the request that it cancels."""
    begin(one)
    other.headers["Mcp-Session-Id"] = one.headers["Mcp-Session-Id"]
    first = post(other, run("true")).json()["result"]["structuredContent"]
    box = api.sandbox(first["sandbox"])
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(post, one, run("sleep 777", 7), {"Accept": "application/json"})
        eventually(lambda: sleeps(box))
        for number in ("7", 7):
            assert sleeps(box)
            notice = {"jsonrpc": "2.0", "method": "notifications/cancelled"}
            assert post(other, {**notice, "params": {"requestId": number}}).status_code == 202
        assert waiting.result().json()["result"]["structuredContent"]["exit_code"] == 137
    assert other.delete("/mcp").status_code == 204
    eventually(lambda: box.id not in api.sandbox_ids())
