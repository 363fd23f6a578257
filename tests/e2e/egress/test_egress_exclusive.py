"""An exclusive credential keeps a guest from using an account of its own on that host."""

import pytest
from duplex import UPGRADE
from egress import placeholder_rule, policy, store_secret
from origins import CLIENT_FIRST, connect, fetch, received, status_or_cut, talk
from registries import basic

from client import expect

PLACEHOLDER = "airlock-TOKEN-placeholder"
OWN = "stranger-0123456789abcdef"


@pytest.fixture
def rule(api, origin):
    secret = store_secret(api, "the-real-one", origin.name)
    return {**placeholder_rule(origin.name, secret), "exclusive": True}


@pytest.mark.parametrize("how", ["http", "https", "h2"])
def test_g51_a_request_with_another_credential_is_refused_and_audited(link, origin, rule, how):
    link.allow(origin.name, rules=[rule])
    ours = ("authorization", f"Bearer {PLACEHOLDER}")
    attempts = [
        ("/", [("authorization", f"Bearer {OWN}")]),
        ("/", [("authorization", basic("me", "mine"))]),
        ("/", [("authorization", basic(OWN, PLACEHOLDER))]),
        ("/", [("authorization", f"Bearer {OWN} {PLACEHOLDER}")]),
        ("/", [ours, ("authorization", f"token {OWN}")]),
        ("/", [ours, ("cookie", f"session={OWN}")]),
        ("/", [("cookie", f"a={PLACEHOLDER}; session={OWN}")]),
        ("/", [ours, ("x-api-key", OWN)]),
        ("/", [("x_goog_apikey", OWN)]),
        ("/", [("private-token", OWN)]),
        ("/", [("sec-websocket-protocol", f"chat, insecure-api-key.{OWN}")]),
        (f"/?access_token={OWN}", [ours]),
        (f"/?a=1;Api%5FKey={OWN}", []),
        (f"/?X-Amz-Signature={OWN}", []),
    ]
    for target, fields in attempts:
        assert fetch(link, origin, how, target, fields).status == 403, (target, fields)
    assert origin.connections == []
    records = link.audit(host=origin.name)
    assert {(each["decision"], each["rule"]) for each in records} == {("deny", "exclusive")}
    assert sum(each["count"] for each in records) == len(attempts)
    assert OWN not in str(records)


def test_g51_ordinary_requests_pass(link, origin, rule):
    link.allow(origin.name, rules=[rule])
    origin.answer(fields={"set-cookie": "bot=1"})
    labels = {"idempotency-key": "1", "x-client-session-id": "2"}
    for value in f"Bearer {PLACEHOLDER}", basic("x-access-token", PLACEHOLDER):
        reply = fetch(link, origin, "https", "/?page_token=3", {"authorization": value, **labels})
        assert (reply.status, reply["set-cookie"]) == (200, None)
    assert fetch(link, origin, fields=UPGRADE).status == 200
    assert received(origin) == [
        "Bearer the-real-one",
        basic("x-access-token", "the-real-one"),
        None,
    ]


def test_g51_it_holds_for_open_requests_and_for_flows_that_are_not_opened(api, link, origin, rule):
    allowed = {"domain": origin.name, "ports": [443, CLIENT_FIRST]}
    link.allow(allowed)
    link.resolve(origin.name)
    assert talk(link, origin) != b""
    origin.hold()
    with connect(link, origin, "h2") as client:
        upload = client.open("/", {"authorization": f"Bearer {OWN}"})
        origin.next_stream()
        link.allow(allowed, rules=[rule])
        assert status_or_cut(upload) == 403
    assert talk(link, origin) == b""

    hidden = policy(origin.name, rules=[rule], exempt=[origin.name])
    reply = api.post("/v1/sandboxes", json={"network_policy": hidden})
    assert "needs to see requests" in expect(reply, 400)["message"]
