"""The audit log: what is in it, following it, and its bounds."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from egress import Plugged, audit, bearer_rule, policy, store_secret
from http_ends import Wire
from origins import fetch, talk

from client import expect


@pytest.mark.main_path
def test_it_says_who_went_where_by_which_rule(api, origin):
    secret = store_secret(api, "a-value-to-keep", origin.name)
    wanted = policy(origin.name, deny=["bad.test"], rules=[bearer_rule(origin.name, secret)])
    link = Plugged(api, network_policy=wanted, project="shop", user="ann")
    link.resolve(origin.name)
    link.lookup("bad.test")
    fetch(link, origin, target="/orders?key=private", method="DELETE")
    talk(link, origin)
    link.sandbox.delete()

    records = link.audit()
    rule, keys = f"domain {origin.name}", ("kind", "decision", "host", "method", "path", "rule")
    assert [tuple(record[key] for key in keys) for record in records] == [
        ("dns", "allow", origin.name, "A", None, rule),
        ("dns", "deny", "bad.test", "A", None, "domain bad.test"),
        ("secret", "allow", origin.name, "DELETE", "/orders", "bearer"),
        ("http", "allow", origin.name, "DELETE", "/orders", rule),
        ("tcp", "deny", origin.name, None, None, "default"),
    ]
    assert {(each["project"], each["user"], each["key_id"][:4]) for each in records} == {
        ("shop", "ann", "key_")
    }
    assert link.audit(secret=secret["name"]) == link.audit(secret=secret["id"]) == records[2:3]
    assert link.audit(decision="deny", order="desc") == [records[4], records[1]]
    assert link.audit(after=records[2]["id"]) == records[3:]
    query = {"sandbox_id": link.sandbox.id, "limit": 3}
    cursor = expect(api.get("/v1/audit", params=query), 200)["next_cursor"]
    assert link.audit(cursor=cursor) == records[3:]
    for bad in ("kind=other", "decision=maybe", "after=1", "order=up", "since=1h"):
        expect(api.get(f"/v1/audit?{bad}"), 400)


@pytest.mark.main_path
def test_it_can_be_followed(api, link):
    link.allow()
    link.lookup("first.test")
    query = {"sandbox_id": link.sandbox.id, "after": link.audit()[-1]["id"]}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.get, "/v1/audit", params=query, headers={"Prefer": "wait=50"})
        link.lookup("second.test")
        assert [each["host"] for each in expect(waiting.result(), 200)["data"]] == ["second.test"]


def every_record(api, **filters):
    records, cursor = [], ""
    while cursor is not None:
        query = {"limit": 1000, "cursor": cursor, **filters}
        page = expect(api.get("/v1/audit", params=query), 200)
        records += page["data"]
        cursor = page["next_cursor"]
    return records


def test_a_flood_erases_nothing_and_says_what_detail_it_cost(server, api, link, origin):
    link.allow()
    link.lookup("bystander.test")
    secret = store_secret(api, "a-value-to-keep", origin.name)
    wanted = policy(origin.name, rules=[bearer_rule(origin.name, secret)])
    flooder = Plugged(api, network_policy=wanted, name="flooder")
    flooder.lookup("oldest.test")
    fetch(flooder, origin, target="/leak", method="POST")
    before = flooder.audit()
    sent = 0

    def flood(wire, requests):
        nonlocal sent
        wire.send("".join(f"{line} HTTP/1.1\r\nHost: {host}\r\n\r\n" for line, host in requests))
        assert {wire.reply().status for _ in requests} == {403}
        sent += len(requests)

    with Wire(flooder.connect(origin.address, 80)) as wire:
        paths = [(f"GET /{n}", "flood.test") for n in range(400)]
        flood(wire, [*paths, ("PUT /hidden", "amid.test")])
        while not flooder.audit(kind="http", decision="allow")[0]["dropped"]:
            flood(wire, [(f"M{n} /", f"h{sent + n}.test") for n in range(500)])
    flooder.close()

    records = every_record(api, sandbox="flooder")
    assert sum(record["count"] for record in records) == len(before) + sent
    assert records[: len(before)] == [
        {**before[0], "reason": None, "dropped": ["reason"]},
        before[1],  # uses of secrets have a share of their own
        {**before[2], "path": None, "dropped": ["path"]},
    ]
    assert [each["method"] for each in records if each["host"] == "amid.test"] == ["PUT"]
    (summary,) = audit(api, sandbox="flooder", host="flood.test")
    assert (summary["count"], summary["dropped"]) == (400, ["times", "path", "reason"])
    assert summary["time"] < summary["last_time"]
    whole = "SELECT count(*) FROM audit WHERE sandbox_id = ? AND share = 0"
    assert server.sql(whole, flooder.sandbox.id) == [(10_000,)]
    assert audit(api, host="bystander.test")[0]["dropped"] == []

    printed = server.cli("audit", "--json", "flooder").stdout.splitlines()
    assert [json.loads(line) for line in printed] == records
    line = server.cli("audit", "--host", "flood.test", "flooder").stdout.decode()
    assert f"x400 until {summary['last_time']}  [not kept: times, path, reason]" in line


def test_the_command_says_when_it_cuts_and_finds_a_deleted_sandbox(server, api):
    gone = Plugged(api, name="audited")
    for host in ("one.test", "two.test", "three.test"):
        gone.lookup(host)
        last = gone.audit()[-1]
    gone.close()

    def hosts(*arguments):
        result = server.cli("audit", "--json", *arguments)
        assert result.returncode == 0, result.stderr
        found = [json.loads(line)["host"].split(".")[0] for line in result.stdout.splitlines()]
        return " ".join(found), b"left out" in result.stderr

    short_id = server.cli("audit", "audited").stdout.split()[1].decode()
    for name in ("audited", short_id, gone.sandbox.id):
        assert hosts(name) == ("one two three", False)
    assert last["sandbox_name"] == "audited"
    assert hosts("-n", "2", "audited") == ("two three", True)
    assert hosts("-n", "3", "audited") == ("one two three", False)
    assert hosts("--since", last["time"], "audited") == ("three", False)
    assert hosts("--since", "1h", "audited") == ("one two three", False)
    assert b"--since takes" in server.cli("audit", "--since", "yesterday").stderr
    assert b"no such sandbox" in server.cli("audit", "never-made").stderr

    api.create(name="audited")
    assert hosts("audited") == ("", False)
