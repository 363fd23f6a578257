"""E2B's network options mean what they do there, and the gateway's guarantees still hold."""

import pytest
from e2b_wire import E2b
from egress import set_policy
from origins import connect, fetch, received, talk, trusting

EVERYWHERE = "0.0.0.0/0"


@pytest.fixture(scope="module")
def e2b(server):
    with E2b(server) as client:
        yield client


@pytest.fixture
def set_network(e2b, link):
    def put(**options):
        response = e2b.put(f"/sandboxes/{link.sandbox.id}/network", json=options)
        assert response.status_code == 204, response.text

    return put


def reaches(link, origin):
    return talk(link, origin) != b""


def sets(**headers):
    return [{"transform": {"headers": headers}}]


@pytest.mark.parametrize("denied", [EVERYWHERE, "198.51.100.0/24"])
def test_an_allowance_beats_a_denial(set_network, link, origin, decoy, denied):
    set_network(allowOut=[origin.address], denyOut=[denied])
    assert reaches(link, origin)
    assert not reaches(link, decoy)
    assert not decoy.connections


def test_what_an_update_leaves_out_is_cleared(set_network, link, origin, outside):
    set_network(allow_internet_access=False)
    assert not reaches(link, origin)
    set_network()
    assert fetch(link, origin, context=trusting(outside)).status == 200


@pytest.mark.main_path
def test_a_domain_is_allowed_by_name(set_network, link, origin, decoy):
    set_network(allowOut=[origin.name], denyOut=[EVERYWHERE])
    assert fetch(link, origin).status == 200
    assert fetch(link, decoy).status == 403
    with connect(link, decoy, name=origin.name) as misdirected:
        misdirected.get()
    assert not decoy.connections


def test_closed_addresses_stay_closed(set_network, link, outside):
    reached = []
    outside.serve("169.254.169.254", 8123, reached.append)
    set_network(allowOut=[EVERYWHERE])
    mock = type("Mock", (), {"address": "169.254.169.254"})
    assert talk(link, mock, 8123) == b""
    assert not reached


def test_only_the_narrowest_rules_apply(set_network, link, origin):
    exact, other = origin.alias("api.rules.test"), origin.alias("www.rules.test")
    set_network(rules={"*.rules.test": sets(Wide="yes", Both="wide"), exact: sets(Both="exact")})
    for name in (exact, other):
        fetch(link, origin, name=name, fields={"both": "the guest's"})
    assert [(each.all("wide"), each.all("both")) for each in origin.requests] == [
        ([], ["exact"]),
        (["yes"], ["wide"]),
    ]


def test_a_rule_grants_no_access(set_network, link, origin):
    set_network(rules={origin.name: sets(A="b")}, denyOut=[EVERYWHERE])
    assert fetch(link, origin).status == 403
    assert not origin.connections


@pytest.mark.main_path
def test_a_secret_is_masked_and_kept_from_plain_http(e2b, set_network, link, origin):
    value = "a-value-that-is-secret"
    assert e2b.post("/secrets", json={"name": "Masked", "value": value}).status_code == 201
    set_network(rules={origin.name: sets(Key="${e2b.secrets.MASKED}")})
    origin.answer(f"you sent {value}".encode())
    assert value.encode() not in fetch(link, origin).body
    assert origin.requests[0]["key"] == value
    fetch(link, origin, "http")
    assert origin.raw.count(value.encode()) == 1
    assert value not in e2b.get(f"/sandboxes/{link.sandbox.id}").text


def shown_network(e2b, link):
    network = e2b.get(f"/sandboxes/{link.sandbox.id}").json()["network"]
    return {key: network[key] for key in network.keys() - {"allowPublicTraffic"}}


def test_a_plain_credential_is_masked_and_other_values_are_not(set_network, link, origin):
    headers = {"Authorization": "Bearer plain-token", "Cookie": "a=b; sid=plain-cookie"}
    headers |= {"X-Api-Key": "plain-key", "X-Team": "plain-team"}
    set_network(rules={origin.name: sets(**headers)})
    origin.answer(b"plain-token plain-cookie plain-team", {"x-echo": "plain-key"})
    reply = fetch(link, origin)
    assert {name: origin.requests[0][name.lower()] for name in headers} == headers
    assert (reply.body, reply["x-echo"]) == (b"*********** ************ plain-team", "*********")


def test_a_plain_credential_is_hidden_and_kept_when_sent_back(e2b, set_network, link, origin):
    set_network(rules={origin.name: sets(Authorization="Bearer kept-token", Team="a")})
    shown = shown_network(e2b, link)
    assert shown == {"rules": {origin.name: sets(Authorization="[hidden]", Team="a")}}
    set_network(**shown)
    fetch(link, origin)
    native = link.api.get(f"{link.sandbox.path}/network-policy")
    assert "kept-token" not in native.text
    set_policy(link.sandbox, native.json())
    fetch(link, origin)
    assert received(origin) == ["Bearer kept-token"] * 2

    moved = {"rules": {"elsewhere.test": shown["rules"][origin.name]}}
    refusal = e2b.put(f"/sandboxes/{link.sandbox.id}/network", json=moved)
    assert (refusal.status_code, "give the value itself" in refusal.text) == (400, True)
    assert shown_network(e2b, link) == shown


def test_what_is_shown_is_what_is_enforced(e2b, set_network, link, origin, decoy):
    options = {"allowOut": [origin.address], "denyOut": ["198.51.100.0/24"]}
    set_network(**options)
    assert shown_network(e2b, link) == options

    rule = {"rule_id": "native", "destination": {"exact_host": decoy.name}}
    rule["credential_header_bindings"] = [
        {"header_name": "x-api-key", "value": "native-key"},
        {"header_name": "authorization", "secret": "S", "value_template": "Bearer ${secret}"},
    ]
    link.allow(decoy.name, rules=[rule])
    headers = {"x-api-key": "[hidden]", "authorization": "Bearer ${e2b.secrets.S}"}
    assert shown_network(e2b, link) == {
        "allowOut": [decoy.name],
        "denyOut": [EVERYWHERE],
        "rules": {decoy.name: sets(**headers)},
    }
