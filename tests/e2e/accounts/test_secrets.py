"""The store of secrets: its routes, its scopes, and that a value is found nowhere else."""

import base64
import uuid
from pathlib import Path

import httpx
import pytest
from accounts import ORGS, new_client
from egress import Plugged, audit, bearer_rule, placeholder_rule, policy, store_secret
from harness import holds, vmm_pid
from origins import fetch

from client import expect

SECRETS = "/v1/secrets"
GOOD = {"name": "GOOD", "value": "do-not-repeat", "hosts": ["a.test"]}


def rule_by_name(host, name):
    binding = {"header_name": "x-key", "secret": name}
    return {
        "rule_id": "r",
        "destination": {"exact_host": host},
        "credential_header_bindings": [binding],
    }


@pytest.mark.main_path
def test_a_secret_is_written_rotated_and_revoked_but_never_read(api):
    body = {**GOOD, "name": uuid.uuid4().hex, "hosts": ["A.Test.", "*.b.test"]}
    headers = {"Idempotency-Key": body["name"]}
    made = expect(api.post(SECRETS, json=body, headers=headers), 201)
    path = f"{SECRETS}/{made['id']}"
    assert (made["hosts"], made["version"]) == (["a.test", "*.b.test"], 1)
    assert expect(api.post(SECRETS, json=body, headers=headers), 201) == made
    expect(api.post(SECRETS, json={**body, "value": "other"}, headers=headers), 409)
    expect(api.post(SECRETS, json=body), 409)
    assert expect(api.get(SECRETS, params={"name": body["name"]}), 200)["data"] == [made]
    expect(api.post(f"{path}:rotate", json={"hosts": ["mine.test"]}), 422)
    turned = expect(
        api.post(f"{path}:rotate", json={"value": "v2", "rate_limit": {"requests": 5}}), 200
    )
    assert (turned["version"], turned["hosts"]) == (2, made["hosts"])
    assert turned["rate_limit"] == {"requests": 5, "per_seconds": 60}

    box = api.create(network_policy=policy(rules=[bearer_rule("a.test", made)]))
    expect(api.request("DELETE", f"/v1/credential-references/{made['id']}"), 412)
    box.delete()
    expect(api.request("DELETE", f"/v1/credential-references/{made['id']}"), 204)
    expect(api.get(path), 404)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"name": "a b"}, 400),
        ({"name": str(uuid.UUID(int=1))}, 400),
        ({"value": ""}, 400),
        ({"value": "do-not-repeat\n"}, 400),
        ({"value": "do-not-repeat" * 2000}, 400),
        ({"hosts": []}, 400),
        ({"hosts": ["*"]}, 400),
        ({"hosts": ["https://a.test"]}, 400),
        ({"hosts": [1]}, 422),
        ({"rate_limit": {"requests": 0}}, 400),
        ({"rate_limit": {"requests": 1, "per_seconds": 0}}, 400),
        ({"scope": {"projcet": "a"}}, 422),
        ({"scope": {"sandbox_id": "sbx_none"}}, 404),
        ({"host": "a.test"}, 422),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_secret_is_refused_and_not_repeated(api, change, status):
    response = api.post(SECRETS, json={**GOOD, **change})
    assert (response.status_code, "do-not" in response.text) == (status, False)


@pytest.mark.parametrize("route", [SECRETS, "/secrets", "/v1/sandboxes"])
def test_broken_json_is_not_quoted(server, route):
    headers = {"Content-Type": "application/json", "X-API-Key": server.token}
    headers["Authorization"] = f"Bearer {server.token}"
    response = httpx.post(
        server.url + route, content='{"value": "do-not-repeat\\q"}', headers=headers, timeout=60
    )
    assert (response.status_code, "do-not" in response.text) == (400, False)


@pytest.mark.main_path
def test_the_narrowest_secret_of_a_name_wins(api, origin):
    name = uuid.uuid4().hex
    wanted = policy(origin.name, rules=[rule_by_name(origin.name, name)])
    link = Plugged(new_client(api, project="shop", user="ann"), network_policy=wanted)
    for scope in ({"project": "blog"}, {"project": "shop", "user": "bob"}, {"user": "ann"}):
        store_secret(api, "not-for-it", origin.name, name=name, scope=scope)
    assert fetch(link, origin).status == 403
    scopes = {
        "organisation": {},
        "project": {"project": "shop"},
        "user": {"project": "shop", "user": "ann"},
        "sandbox": {"sandbox_id": link.sandbox.id},
    }
    stored = []
    for value, scope in scopes.items():
        stored.append(store_secret(api, value, origin.name, name=name, scope=scope))
        fetch(link, origin)
    expect(api.request("DELETE", f"{SECRETS}/{stored[2]['id']}"), 204)
    fetch(link, origin)
    assert [request["x-key"] for request in origin.requests] == [*scopes, "sandbox"]
    link.close()
    expect(api.get(f"{SECRETS}/{stored[3]['id']}"), 404)


def test_a_key_reaches_only_what_its_scope_holds(api):
    shop, ann = new_client(api, project="shop"), new_client(api, project="shop", user="ann")
    blog, loner = new_client(api, project="blog"), new_client(api, user="ann")
    shared, own = store_secret(api, "v", "a.test"), store_secret(ann, "v", "a.test")
    assert own["scope"] == {"project": "shop", "user": "ann", "sandbox_id": None}
    wanted = policy(rules=[bearer_rule("a.test", own), bearer_rule("a.test", shared)])
    box = ann.create(network_policy=wanted)
    box.run("getent hosts denied.test")
    operation = box.attempt("wake")["id"]

    for client, reaches in ((api, True), (shop, True), (ann, True), (blog, False), (loner, False)):
        paths = (box.path, f"/v1/operations/{operation}", f"{SECRETS}/{own['id']}")
        assert {client.get(path).status_code for path in paths} == {200 if reaches else 404}
        assert (box.id in client.sandbox_ids()) == reaches
        assert bool(audit(client, sandbox_id=box.id)) == reaches
        listed = expect(client.get(SECRETS, params={"limit": 1000}), 200)["data"]
        assert shared in listed
        assert (own in listed) == reaches
    for outsider in (blog, loner):
        expect(outsider.post(f"{box.path}/commands", json={"command": ["true"]}), 404)
        expect(outsider.post("/v1/sandboxes", json={"network_policy": wanted}), 400)
        expect(outsider.post("/v1/sandboxes", json={"project": "shop", "user": "ann"}), 403)
        expect(outsider.post(SECRETS, json={**GOOD, "scope": {"project": "shop"}}), 403)
        expect(outsider.post(SECRETS, json={**GOOD, "scope": {"sandbox_id": box.id}}), 404)
    rebind = {"value": "v", "hosts": ["mine.test"]}
    expect(ann.post(f"{SECRETS}/{shared['id']}:rotate", json=rebind), 403)
    expect(ann.request("DELETE", f"{SECRETS}/{shared['id']}"), 403)
    body = {"name": "both", "admin": True, "project": "shop"}
    expect(api.post(f"{ORGS}/default/api-keys", json=body), 400)


def memory_holds(pid, needles):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and "anon_inode" not in line:
                memory.seek(start)
                if any(map(memory.read(end - start).__contains__, needles)):
                    return True
    return False


def test_g37_the_value_is_in_no_guest_snapshot_file_log_or_reply(server, api, origin):
    value, witness = f"sk-{uuid.uuid4().hex}", f"seen-{uuid.uuid4().hex}"
    needles = [value.encode(), base64.b64encode(f"me:{value}".encode())[:40]]
    secret = store_secret(api, value, origin.name)
    wanted = policy(origin.name, rules=[placeholder_rule(origin.name, secret)])
    box = api.create(network_policy=wanted, resources={"disk_mib": 64})

    def echo(stream):
        said = stream.finish()["authorization"]
        stream.respond(f"{witness} {said}".encode(), {"x-echo": said})

    origin.handler = echo
    url = f"https://{origin.name}/"
    box.sh(f"""curl -si -H "Authorization: Bearer $TOKEN" {url} >a""")
    box.sh(f"curl -si -u me:$TOKEN {url} >b; sync")
    assert origin.requests[0]["authorization"] == f"Bearer {value}"
    assert needles[1].decode() in origin.requests[1]["authorization"]

    # The witness came the same way, which shows that the search would find the value.
    assert memory_holds(vmm_pid(box.id), [witness.encode()])
    assert not memory_holds(vmm_pid(box.id), needles)
    box.do("suspend")
    folder = server.state / "machines" / box.id
    assert all(holds(folder / name, [witness.encode()]) for name in ("memory", "disk"))
    files = [*folder.iterdir(), *server.state.glob("airlock.db*"), server.log_file]
    assert [path for path in files if holds(path, needles)] == []
    paths = (box.path, f"{box.path}/network-policy", SECRETS, f"{SECRETS}/{secret['id']}")
    for path in (*paths, f"/v1/audit?sandbox_id={box.id}"):
        assert value not in str(expect(api.get(path), 200))
