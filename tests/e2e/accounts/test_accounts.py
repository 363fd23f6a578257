import re
import uuid

import pytest
from accounts import ORGS, new_client, new_key, new_org, revoke
from egress import store_secret
from volumes import Volume

from client import WAIT, details, expect

UNOWNED = {
    "port": 80,
    "step": 1,
    "webhook_id": f"wh_{uuid.uuid4()}",
    "path": "a",
    "tag": "a",
    "digest": "0" * 12,
    "approval_id": f"apr_{uuid.uuid4()}",
    "job_id": f"bld_{uuid.uuid4()}",
    "pool_id": f"pool_{uuid.uuid4()}",
    "node_id": f"node_{uuid.uuid4()}",
}
HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


def routes(api, **ids):
    """Every documented route that wants a key or token, as (method, path, operation)."""
    for path, operations in api.contract.document["paths"].items():
        for method, operation in operations.items():
            if operation.get("security") != []:
                yield (
                    method,
                    path.format(org="default", template="seed", **UNOWNED, **ids),
                    operation,
                )


def ids_of(box):
    command = box.start("echo up; sleep 300")
    return {
        "sandbox_id": box.id,
        "process_id": command.id,
        "session_id": command.id,
        "operation_id": box.attempt("wake")["id"],
        "secret_id": store_secret(box.api, "value", "a.test")["id"],
        "snapshot_id": box.snapshot(snapshot_type="disk"),
        "key_id": new_key(box.api)["api_key"]["id"],
        "volume_id": Volume(box.api).id,
    }


@pytest.mark.main_path
def test_every_route_needs_the_right_kind_of_credential(api, sandbox):
    revoked = new_key(api)
    assert api.with_key(revoked["secret"]).sandbox_ids()
    system = expect(api.with_key(revoked["secret"]).get("/v1/system"), 200)
    assert (system["key"]["id"], system["key"]["admin"]) == (revoked["api_key"]["id"], False)
    revoke(api, revoked)
    refused = expect(api.with_key(revoked["secret"]).get("/v1/system"), 401)
    assert details(refused) == {"reason": "revoked"}
    stream_token = sandbox.command("true").token
    checked = list(routes(api, **ids_of(sandbox)))
    assert len(checked) > 25
    for method, path, operation in checked:
        wrong_kind = api.key if "security" in operation else stream_token
        for credential in ("", "Bearer", f"Bearer {revoked['secret']}", f"Bearer {wrong_kind}"):
            if path.endswith("/attach") and " " not in credential:
                continue  # the token may come in the first message
            response = api.request(method, path, headers={"Authorization": credential, **HANDSHAKE})
            assert response.status_code == 401, (method, path, credential)


@pytest.mark.main_path
def test_another_organisation_finds_what_it_would_if_nothing_existed(api, sandbox, stranger):
    real = ids_of(sandbox)
    made_up = {
        name: re.sub("[^_]*$", str(uuid.uuid4()), value, count=1) for name, value in real.items()
    }
    body = {"command": ["true"], "signal": 9, "count": 1, "snapshot_name": "a", "timeout": "1h"}
    body |= {"path": "/a", "old_path": "/a", "new_path": "/b", "data_base64": "", "length": 1}
    body |= {"entries": [dict(body)], "port": 80}
    own_bodies = {"mount": {"volume_id": "a", "mount": "/a"}, "unmount": {"mount": "/a"}}
    own_bodies |= {"rewind": {"step": 1}, "diff": {"from": 1}, "replay": {}}

    def answers(ids):
        for method, path, operation in routes(api, **ids):
            if any(each in path for each in ids.values()) and "security" not in operation:
                strict = {
                    "patch": {"size_mib": 1} if "/volumes/" in path else {},
                    "post": {"value": "v"},
                }.get(method)
                is_strict = method == "patch" or path.endswith(":rotate")
                body["protocol"] = "cdp" if path.endswith("protocol-sessions") else "http"
                sent = strict if is_strict else {} if "/ports/" in path else body
                query = {"path": "/a"} if "/files/" in path else {}
                sent = own_bodies.get(path.rpartition(":")[2], sent)
                headers = {}
                if path.endswith("/folder"):
                    query, headers, sent = {"id": 1, "mount": "/a"}, HANDSHAKE, None
                response = stranger.request(method, path, json=sent, params=query, headers=headers)
                yield response.status_code, method == "head" or response.json()["message"]

    assert list(answers(real)) == list(answers(made_up))
    assert [each for each in answers(real) if each[0] not in (403, 404)] == []
    assert stranger.sandbox_ids() == []
    assert "state" not in api.get(f"{sandbox.path}/processes/{real['process_id']}").json()


def test_idempotency_keys_are_per_organisation(api, stranger):
    headers = {"Idempotency-Key": "shared", **WAIT}
    ours, theirs = (
        expect(each.post("/v1/sandboxes", headers=headers), 202) for each in (api, stranger)
    )
    assert ours["sandbox_id"] != theirs["sandbox_id"]


@pytest.mark.main_path
def test_only_admin_keys_manage_keys(api):
    plain = new_client(api)
    expect(plain.get(ORGS), 403)
    expect(plain.post(f"{ORGS}/default/api-keys", json={"name": "mine", "admin": True}), 403)
    expect(new_client(api, admin=True).get(ORGS), 200)
    expect(new_client(api, allowed_surfaces=["ecw"]).get("/v1/system"), 403)
    expect(api.post(f"{ORGS}/default/api-keys", json={"name": "x", "admn": True}), 422)
    expect(api.post(ORGS, json={"name": "Again", "slug": "default"}), 409)


def test_a_stream_token_opens_only_its_own_stream(sandbox):
    mine, other = sandbox.command("true"), sandbox.command("touch /tmp/ran")
    with other.open(token=mine.token) as response:
        expect(response, 403)
    expect(sandbox.api.get(other.url, params={"token": other.token}), 400)
    assert sandbox.run("ls /tmp/ran").exit_code != 0

    renewed = expect(mine.post("attach"), 200)["attach"]["token"]
    with mine.open() as response:
        expect(response, 401)
    mine.token = renewed
    assert mine.finish().exit_code == 0


def test_a_stream_token_expires(server, sandbox):
    command = sandbox.command("true")
    earlier = "UPDATE sessions SET token_expires_at = token_expires_at - ? WHERE id = ?"
    server.sql(earlier, 5 * 60 * 1000, command.id)
    with command.open() as response:
        expect(response, 401)


@pytest.mark.main_path
def test_revoking_a_key_ends_its_streams(api, sandbox):
    key = new_key(api)
    command = (
        api.with_key(key["secret"]).sandbox(sandbox.id).command("while echo; do sleep 1; done")
    )
    with command.attach() as events:
        next(events)
        revoke(api, key)
        assert list(events)[-1] == {"type": "closed", "reason": "revoked"}
    with command.open() as response:
        expect(response, 401)


def test_keys_and_tokens_are_not_stored_or_logged(server, sandbox):
    key = new_key(server.api, name="findable-name")
    secrets = [server.token, key["secret"], sandbox.command("true").token]
    stored = b"".join(file.read_bytes() for file in server.state.glob("airlock.db*"))
    assert b"findable-name" in stored
    listed = server.api.get(f"{ORGS}/default/api-keys").content
    for secret in secrets:
        assert secret[4:].encode() not in stored + listed + server.log().encode()


@pytest.mark.main_path
def test_a_quota_bounds_only_its_organisation(api):
    org = new_org(api)
    member = new_client(api, org)
    expect(api.request("PUT", f"{ORGS}/{org}/quota", json={"max_sandboxes": 1}), 200)
    first = member.create()
    assert "quota" in expect(member.post("/v1/sandboxes", json={}), 429)["message"]
    expect(member.post(f"{first.path}:fork", json={"count": 1}), 429)
    assert api.create().state() == "running"
    first.delete()
    member.create().delete()
