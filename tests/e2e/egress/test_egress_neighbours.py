"""A sandbox reaches named ports of another, and nothing else of it."""

import json
import os
import socket
from contextlib import closing, suppress

import pytest
from accounts import new_client
from approvals import meanwhile, questions
from egress import Plugged, policy, set_policy
from harness import eventually, refusal, succeed, unique_name
from neighbours import dial, greeting, reaching, serve_echo

from client import expect


@pytest.fixture(scope="module")
def db(server):
    name = unique_name()
    box = serve_echo(server.api.create(name=name))
    box.name, box.host = name, f"{name}.sandbox.internal"
    yield box
    box.delete()


def is_cut(wire):
    with suppress(ConnectionError):
        return wire.some() == b""
    return True


@pytest.mark.parametrize("port", [5432, 443])
def test_bytes_pass_unchanged_and_are_audited(link, db, outside, port):
    set_policy(link.sandbox, reaching(db.name, port))
    data = os.urandom(1 << 20)
    with dial(link, db.name, port) as wire:
        reply = meanwhile(wire.rest)
        wire.send(data)
        wire.socket.shutdown(socket.SHUT_WR)
        assert reply.result() == b"hi" + data + b"bye"
    eventually(lambda: link.audit(host=db.host, kind="tcp", decision="allow"))
    assert port in [each["port"] for each in link.audit(host=db.host, kind="tcp")]
    assert not [name for name, _ in outside.resolver.asked if name.endswith(".internal")]


def test_g60_nothing_else_is_reachable(link, db):
    set_policy(link.sandbox, reaching(db.name, 5432))
    [address] = link.resolve(db.host)
    assert greeting(link, address) == b"hi"
    assert greeting(link, address, 5433) == b""
    for wide in (policy(default="allow"), policy(default="ask"), policy("*.sandbox.internal")):
        set_policy(link.sandbox, wide)
        assert link.resolve(db.host) == []
        assert greeting(link, address) == b""
    assert questions(link.api) == []
    set_policy(link.sandbox, reaching(db.name, 5432, deny=[db.host]))
    assert greeting(link, address) == b""


def test_g60_removing_the_rule_cuts_its_connections(link, db):
    set_policy(link.sandbox, reaching(db.name, 5432))
    with dial(link, db.name) as wire:
        assert wire.take(2) == b"hi"
        link.allow()
        assert is_cut(wire)


def test_a_connection_wakes_the_neighbour(link, db):
    set_policy(link.sandbox, reaching(db.id, 5432))
    db.do("suspend")
    with dial(link, db.name) as wire:
        assert wire.take(2) == b"hi"
    assert db.state() == "running"


def test_g61_a_later_holder_of_the_name_inherits_nothing(server, api, link):
    name = unique_name()
    first = api.create(name=name)
    set_policy(link.sandbox, reaching(name, 5432))
    first.delete()
    serve_echo(api.create(name=name))
    succeed(server, "policy", "allow", link.sandbox.id, "another.test")
    [address] = link.resolve(f"{name}.sandbox.internal")
    assert greeting(link, address) == b""
    succeed(server, "policy", "allow", "--allow-sandbox", f"{name}:5432", link.sandbox.id)
    assert greeting(link, address) == b"hi"
    succeed(server, "policy", "remove", "--allow-sandbox", f"{name}:5432", link.sandbox.id)
    assert greeting(link, address) == b""


def test_g61_a_neighbour_must_be_in_the_sandboxs_scope(api, db, stranger):
    for client, scope in ((stranger, {}), (new_client(api, project="p"), {}), (api, {"user": "u"})):
        for target in (db.name, db.id):
            body = {"network_policy": reaching(target, 5432), **scope}
            assert "no sandbox" in str(expect(client.post("/v1/sandboxes", json=body), 400))


def test_g61_a_snapshot_carries_no_rule_into_a_narrower_scope(api, db):
    snapshot = api.create(network_policy=reaching(db.name, 5432)).snapshot()
    with closing(Plugged(api, snapshot=snapshot, project="narrow")) as link:
        assert greeting(link, *link.resolve(db.host)) == b""
    api.request("DELETE", f"/v1/snapshots/{snapshot}")


def test_a_real_guest_reaches_its_neighbour_by_name(server, api, db):
    name, script = unique_name(), f"exec 3<>/dev/tcp/{db.host}/5432; head -c2 <&3"
    flags = ("--rm=false", "--name", name, "--allow-sandbox", f"{db.name}:5432,5433")
    assert succeed(server, "run", *flags, "--", "bash", "-c", script).stdout == b"hi"
    suggested = json.loads(succeed(server, "policy", "suggest", name).stdout)
    assert suggested["egress"]["allow"] == [{"sandbox": db.id, "name": db.name, "ports": [5432]}]
    succeed(server, "policy", "set", name)
    without_rule = succeed(server, "policy", "suggest", name)
    assert json.loads(without_rule.stdout)["egress"]["allow"] == []
    assert f"--allow-sandbox {db.name}:5432".encode() in without_rule.stderr
    assert "db:5432" in refusal(server, "create", "--allow-sandbox", db.name)
    api.create(name=db.name)
    assert "several" in refusal(server, "create", "--allow-sandbox", f"{db.name}:1")
