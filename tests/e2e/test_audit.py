"""The audit log: what is in it, following it, and its bounds."""

from concurrent.futures import ThreadPoolExecutor

from egress import Plugged, audit, bearer_rule, policy, store_secret
from http_ends import Wire
from origins import fetch, talk

from client import expect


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
    for bad in ("kind=other", "decision=maybe", "after=1", "order=up"):
        expect(api.get(f"/v1/audit?{bad}"), 400)


def test_it_can_be_followed(api, link):
    link.allow()
    link.lookup("first.test")
    query = {"sandbox_id": link.sandbox.id, "after": link.audit()[-1]["id"]}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.get, "/v1/audit", params=query, headers={"Prefer": "wait=50"})
        link.lookup("second.test")
        assert [each["host"] for each in expect(waiting.result(), 200)["data"]] == ["second.test"]


def test_a_flood_is_counted_and_pushes_out_only_its_own_refusals(server, api, link, origin):
    link.allow()
    link.lookup("bystander.test")
    secret = store_secret(api, "a-value-to-keep", origin.name)
    wanted = policy(origin.name, rules=[bearer_rule(origin.name, secret)])
    flooder = Plugged(api, network_policy=wanted)
    flooder.lookup("oldest.test")
    fetch(flooder, origin)

    def flood(wire, numbers):
        wire.send("".join(f"GET /{n} HTTP/1.1\r\nHost: h{n}.test\r\n\r\n" for n in numbers))
        assert {wire.reply().status for _ in numbers} == {403}

    def total(column):
        query = f"SELECT {column} FROM audit WHERE sandbox_id = ? AND kind != 'secret'"
        flooder.audit(limit=1)
        return server.sql(query, flooder.sandbox.id)[0][0]

    with Wire(flooder.connect(origin.address, 80)) as wire:
        for start in range(0, 2000, 250):
            flood(wire, range(start, start + 250))
        assert total("sum(events)") == 2002
        while flooder.audit(host="oldest.test"):
            flood(wire, range(500))
    assert total("count(*)") == 10000
    assert len(flooder.audit(kind="secret")) == 1
    assert audit(api, host="bystander.test")
    flooder.close()
