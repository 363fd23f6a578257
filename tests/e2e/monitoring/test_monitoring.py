"""Metrics, the log, a sandbox's console, and the guide for language models."""

import grp
import json
import re
import socket
from collections import Counter

import pytest
from accounts import new_key
from harness import Server, eventually, plain_client
from monitoring import lines_about, samples_of

from client import expect

SCRAPER = "s" * 32


@pytest.fixture(scope="module")
def server(spare_folder):
    (spare_folder / "scraper").write_text(SCRAPER + "\n")
    with Server(spare_folder) as own:
        yield own.start(
            *("--log-format", "json", "--metrics-token", spare_folder / "scraper"),
            *("--pool", "1", "--token-group", "daemon"),
        )


@pytest.mark.main_path
def test_metrics_count_what_happens(api):
    def scrape():
        return Counter(samples_of(api.get("/metrics")))

    eventually(lambda: "\nairlock_pool_spares 1\n" in api.get("/metrics").text, 60)
    before = scrape()
    box, cold = api.create(name="private-name"), api.create(resources={"memory_mib": 512})
    cold.do("pause")
    box.sh("getent hosts private-host.test || true")
    api.operate("POST", "/v1/sandboxes", json={"template": "absent"})
    denied = 'airlock_egress_decisions_total{kind="dns",decision="deny"}'
    eventually(lambda: denied in api.get("/metrics").text)
    after = scrape()
    grown = after - before

    create = 'method="POST",route="/v1/sandboxes"'
    assert grown[f'airlock_http_requests_total{{{create},code="202"}}'] == 3
    assert grown[f'airlock_http_request_duration_seconds_bucket{{{create},le="300"}}'] == 3
    assert grown[f"airlock_http_request_duration_seconds_sum{{{create}}}"] > 0
    assert grown['airlock_operations_total{verb="create",outcome="succeeded"}'] == 2
    assert grown['airlock_operations_total{verb="create",outcome="failed"}'] == 1
    assert grown['airlock_operation_duration_seconds_count{verb="pause"}'] == 1
    hits, misses = (grown[f'airlock_pool_claims_total{{result="{r}"}}'] for r in ("hit", "miss"))
    assert hits >= 1
    assert hits + misses == 2
    assert grown[denied] >= 1
    for state in ("running", "paused"):
        assert after[f'airlock_sandboxes{{state="{state}"}}'] == 1
    assert (after["airlock_slots_used"], after["airlock_slots_limit"]) == (2, 1000)
    assert 1 << 30 < after["airlock_memory_promised_bytes"] < after["airlock_memory_limit_bytes"]
    # The sanitizers' allocator reports no heap; the soak reads it.
    assert "airlock_heap_bytes" in after
    assert 0 < after["airlock_sqlite_heap_bytes"] < 5 << 20
    assert after["airlock_ready"] == after["airlock_database_up"] == 1
    assert not re.search("private-|sbx_|org_|key_", "".join(after))


def test_a_client_cannot_make_new_series(server, api):
    def ask(client, word):
        client.request(word.upper(), f"/v1/{word}")
        client.get(f"/v1/secrets/{word}")
        client.get(f"/sandboxes/{word}")
        client.get("/", headers={"E2b-Sandbox-Id": word, "E2b-Sandbox-Port": str(len(word))})
        api.get("/metrics")
        return set(samples_of(api.get("/metrics")))

    with plain_client(server, server.token) as client:
        first = ask(client, "one")
        assert ask(client, "another") == first
    for route in ("(none)", "(port)", "/v1/secrets/{}", "/sandboxes/{}"):
        assert any(f'route="{route}"' in name for name in first)


def test_metrics_need_an_admin_key_or_their_own_token(server, api):
    keys = {None: 401, SCRAPER[1:]: 401, new_key(api)["secret"]: 403, SCRAPER: 200}
    for key, status in keys.items():
        with plain_client(server, key) as client:
            reply = client.get("/metrics")
            assert (reply.status_code, "airlock_info" in reply.text) == (status, status == 200)
    with plain_client(server, SCRAPER) as client:
        for path in ("/v1/sandboxes", "/admin/api/v1/orgs", "/v2/sandboxes"):
            assert client.get(path).status_code == 401


@pytest.mark.main_path
def test_each_request_has_a_line_without_its_secrets(server, api, sandbox):
    reply = api.get(f"{sandbox.path}/files/content?path=/sesame", headers={"Cookie": "sesame"})
    (line,) = eventually(lambda: lines_about(server.log(), reply.headers["x-request-id"]))
    assert line.pop("duration_ms") > 0
    assert (line.pop("org_id")[:4], line.pop("key_id")[:4]) == ("org_", "key_")
    assert line == {
        "time": line["time"],
        "level": "info",
        "message": "answered",
        "request_id": reply.headers["x-request-id"],
        "method": "GET",
        "route": "/v1/sandboxes/{}/files/content",
        "status": 404,
        "sandbox_id": sandbox.id,
    }

    with plain_client(server, "sesame") as client:
        client.get("/v2/sandboxes", headers={"X-Request-Id": "mine", "Airlock-Request-Id": "no"})
        forged = client.put("/templates/uploads/sesame", headers={"X-Request-Id": '"sesame'})
    with socket.create_connection(("127.0.0.1", server.port)) as raw:
        raw.sendall(b"sesame\r\n\r\n")
        garbled = re.search(rb"x-request-id: (\S+)", raw.recv(4096))[1].decode()
    assert eventually(lambda: lines_about(server.log(), garbled))[0]["status"] == 400
    assert lines_about(server.log(), "mine")[0]["status"] == 401
    assert lines_about(server.log(), forged.headers["x-request-id"])
    assert not re.search(f"sesame|{server.token[4:]}|{SCRAPER}", server.log())


def test_bad_flags_are_refused(server, tmp_path):
    other = Server(tmp_path)
    assert "text or json" in other.refusal("--log-format", "xml")
    odd = '/absent/"\\\n\x1b'
    line = json.loads(other.refusal("--log-format", "json", "--metrics-token", odd))
    assert line["level"] == "error"
    assert '/absent/"\\??' in line["message"]
    assert "no group 'absent'" in other.refusal("--token-group", "absent")


def test_a_group_may_read_the_token(server):
    status = (server.data / "token").stat()
    assert (status.st_gid, status.st_mode & 0o777) == (grp.getgrnam("daemon").gr_gid, 0o640)


def test_the_console_is_plain_and_bounded(server, api, sandbox, stranger):
    def logs(query=""):
        return expect(api.get(f"{sandbox.path}/logs{query}"), 200)

    sandbox.sh(r"printf 'one\n\033[2J\0\377 é\n\nlast\n' >/dev/console")
    eventually(lambda: logs()["text"].endswith("one\n?[2J?? é\n\nlast\n"))
    assert logs("?tail=2") == {"sandbox_id": sandbox.id, "text": "\nlast\n", "full": False}
    assert logs("?tail=0")["text"] == ""
    assert server.cli("logs", "-n", "3", sandbox.id).stdout.decode() == "?[2J?? é\n\nlast\n"
    expect(api.get(f"{sandbox.path}/logs?tail=-1"), 400)
    expect(stranger.get(f"{sandbox.path}/logs"), 404)

    sandbox.sh("head -c 270000 /dev/zero | tr '\\0' x >/dev/console")
    eventually(lambda: logs()["full"])
    assert 250_000 < len(logs()["text"]) <= 256 << 10
    assert b"the console is full" in server.cli("logs", sandbox.id).stderr
    sandbox.do("kill")
    expect(api.get(f"{sandbox.path}/logs"), 409)


def test_a_crashed_guests_console_says_why(api, sandbox):
    sandbox.sh("(sleep 1; echo c >/proc/sysrq-trigger) >&- 2>&- &")
    eventually(lambda: sandbox.state() == "failed", 60)
    assert "sysrq triggered crash" in expect(api.get(f"{sandbox.path}/logs"), 200)["text"]


def test_every_route_in_the_guide_exists(server, api):
    with plain_client(server) as client:
        guide = client.get("/llms.txt").text
        for link in re.findall(r"\]\((/\S+)\)", guide):
            assert client.get(link).status_code == 200
    named = re.findall(r"\b([A-Z]{3,6}) (/[^`\s]*)", guide)
    assert len(named) > 15
    for method, path in named:
        assert method.lower() in api.contract.document["paths"][path]
        filled = path.format(
            sandbox_id="sbx_00000000-0000-7000-8000-000000000000",
            operation_id="op_00000000-0000-7000-8000-000000000000",
        )
        with plain_client(server) as client:
            assert client.request(method, filled).status_code in (200, 401), path


def test_sandboxes_are_completed(server, api):
    box = api.create(name="$(odd name)")
    api.create(name="work")

    def offered(*words):
        lines = server.cli("__complete", *words).stdout.decode().splitlines()
        return {line.partition("\t")[0] for line in lines}

    assert offered("exec", "-u", "user", "") == offered("rm", "work", "") == {"work", box.id}
    assert offered("policy", "get", "w") == {"work"}
    assert offered("exec", "work", "") == offered("exec", "-u", "") == set()
