"""What a credential has opened ends with it, and its end stands in the way of nothing."""

from contextlib import closing

import pytest
from duplex import open_websocket
from egress import Plugged, bearer_rule, policy, set_policy, store_secret
from harness import eventually
from http_ends import Cut
from origins import connect, fetch

from client import expect


def revoke(link, secret):
    assert link.api.request("DELETE", f"/v1/secrets/{secret['id']}").is_success


def rotate(link, secret, **more):
    body = {"value": "renewed-value", **more}
    expect(link.api.post(f"/v1/secrets/{secret['id']}:rotate", json=body), 200)


def open_stream(client, origin, target):
    origin.hold()
    near = client.open(target)
    far = origin.next_stream()
    far.begin()
    assert_flows(near, far)
    return near, far


def assert_flows(near, far):
    far.write(b"down\n")
    assert near.take(5) == b"down\n"
    near.write(b"up\n")
    assert far.take(3) == b"up\n"


def assert_cut(near, far):
    far.write(b"down\n")
    near.write(b"up\n")
    for end in (near, far):
        with pytest.raises(Cut):
            end.take(1)


def assert_socket_cut(near, far):
    far.send_frame(b"down")
    near.send_frame(b"up")
    assert (near.rest(), far.rest()) == (b"", b"")


WITHDRAWALS = {
    "revoked": lambda link, origin, secret: revoke(link, secret),
    "bound elsewhere": lambda link, origin, secret: rotate(link, secret, hosts=["other.test"]),
    "rule removed": lambda link, origin, secret: link.allow(origin.name),
    "rule narrowed": lambda link, origin, secret: link.allow(
        origin.name, rules=[bearer_rule(origin.name, secret, path_prefix="/socket/other")]
    ),
}


@pytest.fixture
def secret(server, link, origin):
    secret = store_secret(server.api, "first-value", origin.name)
    link.allow(origin.name, rules=[bearer_rule(origin.name, secret, path_prefix="/socket")])
    return secret


@pytest.mark.parametrize("way", WITHDRAWALS)
@pytest.mark.parametrize(("how", "origin_speaks"), [("https", "http/1.1"), ("h2", "h2")])
def test_g38_only_what_a_secret_opened_is_cut_with_it(link, origin, secret, how, way):
    with connect(link, origin, how) as client, connect(link, origin, how) as second:
        with_secret = open_stream(client, origin, "/socket")
        without = open_stream(client if how == "h2" else second, origin, "/public")
        WITHDRAWALS[way](link, origin, secret)
        assert_cut(*with_secret)
        assert_flows(*without)
    (record,) = eventually(lambda: link.audit(host=origin.name, decision="deny"))
    assert (record["path"], secret["name"] in record["reason"]) == ("/socket", True)


@pytest.mark.parametrize("way", WITHDRAWALS)
def test_g38_a_websocket_is_cut_with_its_secret(link, origin, secret, way):
    with connect(link, origin) as client:
        far = open_websocket(client, origin)
        WITHDRAWALS[way](link, origin, secret)
        assert_socket_cut(client, far)


def test_g38_a_request_that_awaits_its_reply_is_told_of_the_revocation(link, origin, secret):
    origin.hold()
    with connect(link, origin) as client:
        near = client.open("/socket", method="GET", end=True)
        origin.next_stream()
        revoke(link, secret)
        reply = near.finish()
    assert (reply.status, "revoked" in reply["x-airlock-error"]) == (403, True)


def test_g38_a_stream_outlives_other_changes_and_is_still_cut_after_them(link, origin, secret):
    other = store_secret(link.api, "other-value", origin.name)
    with connect(link, origin) as client:
        stream = open_stream(client, origin, "/socket")
        rotate(link, secret, hosts=[origin.name, "other.test"])
        link.allow(origin.name, "other.test", rules=[bearer_rule(origin.name, secret)])
        revoke(link, other)
        assert_flows(*stream)
        revoke(link, secret)
        assert_cut(*stream)


def test_g38_a_stream_is_cut_with_the_plain_credential_that_opened_it(link, origin):
    rule = bearer_rule(origin.name, {"id": ""})
    rule["credential_header_bindings"] = [{"header_name": "X-Api-Key", "value": "plain-value"}]
    link.allow(origin.name, rules=[rule])
    with connect(link, origin) as client:
        stream = open_stream(client, origin, "/")
        link.allow(origin.name)
        assert_cut(*stream)


@pytest.mark.slow
def test_g38_a_restarted_server_cuts_what_an_earlier_one_lent_a_secret_to(own_server, origin):
    own_server.start(*origin.outside.flags)
    secret = store_secret(own_server.api, "first-value", origin.name)
    wanted = policy(origin.name, rules=[bearer_rule(origin.name, secret)])
    link = Plugged(own_server.api, network_policy=wanted)
    with closing(link), connect(link, origin) as client:
        far = open_websocket(client, origin)
        own_server.restart(*origin.outside.flags)
        set_policy(link.sandbox, wanted)  # so the gateway is linked again
        far.send_frame(b"still open")
        assert client.take_message() == b"still open"
        revoke(link, secret)
        assert_socket_cut(client, far)


def test_a_revoked_secret_does_not_keep_a_host_open(link, origin, decoy, secret):
    rule = bearer_rule(origin.name, secret, path_prefix="/socket")
    revoke(link, secret)
    link.allow(decoy.name, rules=[rule])
    assert (fetch(link, origin).status, fetch(link, decoy).status) == (403, 200)

    rules = [rule, bearer_rule(decoy.name, secret)]
    change = {"network_policy": {"mode": "set", "policy": policy(rules=rules)}}
    assert link.api.request("PATCH", link.sandbox.path, json=change).status_code == 400
