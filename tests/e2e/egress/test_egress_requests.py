"""Rules that name methods and paths."""

import json
import ssl

import pytest
from duplex import UPGRADE, open_websocket
from egress import Plugged, policy
from http_ends import Cut, Wire
from origins import CLIENT_FIRST, connect, fetch, status_or_cut, talk, trusting

from client import expect

EVERY_VERSION = pytest.mark.parametrize("how", ["http", "https", "h2", "h2c"])

# An origin could take each of these for /admin.
AMBIGUOUS = [
    "/docs/../admin",
    "/docs/%2e%2e/admin",
    "/docs/.%2E/admin",
    "/docs/..;/admin",
    "/docs/..%20/admin",
    "/docs/..%3f/admin",
    "/docs/..%2fadmin",
    "/docs/..%5cadmin",
    "/docs/..\\admin",
    "/docs/%252e%252e/admin",
    "/docs/%c0%ae%c0%ae/admin",
    "/docs/%ef%bc%8e%ef%bc%8e/admin",
    "/docs/%u002e%u002e/admin",
    "/docs//../admin",
    "/docs/%00/../../admin",
]
OVERRIDES = [
    ("/docs", {"x-http-method-override": "DELETE"}),
    ("/docs", {"x_http_method": "DELETE"}),
    ("/docs", {"x-method-override": "DELETE"}),
    ("/docs?_method=DELETE", {}),
    ("/docs?a=1;%5FMethod=delete", {}),
    ("/docs?$httpMethod=DELETE", {}),
    ("/docs?X-HTTP-Method-Override=PUT", {}),
]


def rule(origin, methods=None, paths=None, **more):
    given = {"methods": methods, "paths": paths}
    return {"domain": origin.name, **{k: v for k, v in given.items() if v}, **more}


def statuses(link, origin, how, *requests):
    """All on one connection."""
    with connect(link, origin, how) as client:
        return [client.get(target, (), method).status for method, target in requests]


@pytest.mark.main_path
@EVERY_VERSION
def test_g46_only_the_allowed_methods_and_paths_reach_the_origin(link, origin, how):
    link.allow(rule(origin, ["GET", "HEAD"], ["/v1/docs"]), rule(origin, ["PUT"], ["/up/"]))
    passing = [
        ("GET", "/v1/docs"),
        ("GET", "/v1/docs/a%20b/caf%C3%A9?next=/../x&method=fast"),
        ("PUT", "/up/file"),
    ]
    refused = [
        ("DELETE", "/v1/docs"),
        ("get", "/v1/docs"),
        ("GET", "/v1/docs-old"),
        ("GET", "/v1/Docs"),
        ("GET", "/up/file"),
        ("PUT", "/up"),
    ]
    seen = statuses(link, origin, how, *passing, *refused, passing[0])
    assert seen == [200] * 3 + [403] * 6 + [200]
    assert origin.targets == [target for _, target in [*passing, passing[0]]]


def test_g46_a_refused_request_causes_no_connection_and_is_explained(link, origin):
    link.allow(rule(origin, ["GET"], ["/docs"]))
    reply = fetch(link, origin, target="/other?key=hidden", method="POST")
    assert b"only for some requests, and not for POST /other\n" in reply.body
    assert origin.connections == []
    assert fetch(link, origin, target="/docs").status == 200
    records = [(each["decision"], each["rule"]) for each in link.audit(host=origin.name)]
    assert records == [("deny", "default"), ("allow", f"domain {origin.name} GET /docs")]


@EVERY_VERSION
def test_g46_a_deny_rule_covers_every_way_to_spell_its_path(link, origin, how):
    link.allow(origin.name, deny=[rule(origin, ["GET"], ["/admin/"]), rule(origin, ["DELETE"])])
    spellings = [
        "/admin",
        "/ADMIN/x",
        "/%61dmin",
        "/admin;v=1/x",
        "/admin.",
        "/admin%20",
        "//admin",
    ]
    refused = [("GET", target) for target in [*spellings, "/adm%C4%B1n", "/admin%3F"]]
    refused += [("DELETE", "/a"), ("Delete", "/a")]
    passing = [("GET", "/administration"), ("GET", "/a/admin"), ("POST", "/admin")]
    assert statuses(link, origin, how, *refused, *passing) == [403] * len(refused) + [200] * 3
    with connect(link, origin, how) as client:
        assert client.open("/admin", (), "HEAD", end=True).head().status == 403
    assert origin.targets == [target for _, target in passing]


@pytest.mark.parametrize("how", ["https", "h2"])
@pytest.mark.parametrize("by", ["allow", "deny"])
def test_g47_what_an_origin_could_read_otherwise_is_refused(link, origin, how, by):
    if by == "allow":
        link.allow(rule(origin, ["GET"], ["/docs"]))
    else:
        link.allow(origin.name, deny=[rule(origin, paths=["/admin"]), rule(origin, ["DELETE"])])
    for target, fields in [*((each, {}) for each in AMBIGUOUS), *OVERRIDES]:
        assert fetch(link, origin, how, target, fields).status == 403, target
    assert origin.requests == []


def test_g46_a_websocket_handshake_is_judged_and_cut_like_any_request(link, origin):
    link.allow(rule(origin, ["GET"], ["/socket"]))
    assert fetch(link, origin, target="/other", fields=UPGRADE).status == 403
    with connect(link, origin) as client:
        far = open_websocket(client, origin)
        link.allow(rule(origin, ["GET"], ["/other"]))
        client.send(b"late")
        assert far.rest() == b""
    assert origin.targets == ["/socket"]


@pytest.mark.parametrize("origin_speaks", ["h2"])
def test_g46_a_narrower_policy_cuts_only_the_requests_that_it_refuses(link, origin):
    link.allow(origin.name)
    origin.hold()
    with connect(link, origin, "h2") as client:
        kept, far_kept = client.open("/kept"), origin.next_stream()
        lost, far_lost = client.open("/lost"), origin.next_stream()
        link.allow(rule(origin, paths=["/kept"]))
        assert status_or_cut(lost) == 403
        with pytest.raises(Cut):
            far_lost.finish()
        kept.end()
        far_kept.respond(b"done")
        assert kept.finish().body == b"done"


def test_g48_such_a_rule_admits_no_flow_that_is_not_opened(link, origin):
    ports = [80, 443, CLIENT_FIRST]
    for target in {"domain": origin.name}, {"ip": origin.address}:
        link.allow({**target, "ports": ports, "methods": ["GET"]})
        link.resolve(origin.name)
        assert [talk(link, origin, port) for port in ports] == [b""] * 3
    assert origin.connections == []

    # Which address a name has is not known until it is dialled, so this policy is accepted.
    link.allow(origin.name, deny=[rule(origin, paths=["/admin"])], exempt=[origin.address])
    with pytest.raises(ssl.SSLCertVerificationError):
        fetch(link, origin, target="/admin", context=trusting(origin.outside))
    link.allow(default="allow", deny=[rule(origin, paths=["/admin"])])
    link.resolve(origin.name)
    with Wire(link.connect(origin.address, 80)) as wire:
        wire.send("\x01 /admin HTTP/1.1\r\n\r\n")
        assert wire.rest() == b""
    assert origin.raw == b""


NARROW = {"domain": "api.shop.test", "methods": ["GET"]}


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        (policy(NARROW, tls_interception="off"), "needs tls_interception on"),
        (policy(deny=[NARROW], exempt=["*.shop.test"]), "the exemption 'wildcard_domain"),
        (policy({"git": "api.shop.test/a"}, exempt=["api.shop.test"]), "needs to see requests"),
        (policy(exempt=[NARROW]), "an exemption has no methods"),
        (policy({**NARROW, "methods": []}), "methods"),
        (policy({**NARROW, "methods": ["get"]}), "no method in upper case"),
        (policy(deny=[{**NARROW, "methods": ["DELTE"]}]), "no known method"),
        (policy({**NARROW, "paths": []}), "paths"),
        (policy({**NARROW, "paths": ["docs"]}), "is no path"),
        (policy({**NARROW, "paths": ["/a/../b"]}), "is no path"),
        (policy(deny=[{**NARROW, "paths": ["/admin/*"]}]), "already covers all"),
        (policy({**NARROW, "write": True}), "go with git"),
        (policy({"git": "shop.test"}), "the path of a repository"),
        (policy({"git": "shop.test/a", "branches": ["main"]}), "branches go with"),
        (policy(deny=[{"git": "shop.test/a"}]), "git can only be allowed"),
    ],
)
def test_g48_a_policy_that_cannot_be_enforced_is_refused(api, wanted, words):
    reply = api.post("/v1/sandboxes", json={"network_policy": wanted})
    assert words in expect(reply, 400)["message"]


def test_g46_profiles_and_only_have_methods_and_paths(own_server, outside, origin, tmp_path):
    profiles = {
        "floor": {"mandatory": True, "deny": [rule(origin, ["DELETE"])]},
        "docs": {"allow": [rule(origin, paths=["/docs"])]},
        "read": {"only": [rule(origin, ["GET"])]},
    }
    (tmp_path / "profiles").write_text(json.dumps(profiles))
    link = Plugged(own_server.start(*outside.flags, "--egress-profiles", tmp_path / "profiles").api)
    requests = [("GET", "/docs"), ("GET", "/a"), ("PUT", "/docs"), ("DELETE", "/docs")]
    for wanted, expected in [
        ({"profiles": ["docs"]}, [200, 403, 200, 403]),
        ({"profiles": ["read"], "default": "allow"}, [200, 200, 403, 403]),
        ({"default": "allow", "tls_interception": "off"}, [200, 200, 200, 403]),
        ({"default": "allow", "exempt": [origin.name]}, [200, 200, 200, 403]),
    ]:
        link.allow(**wanted)
        origin.requests.clear()
        assert statuses(link, origin, "https", *requests) == expected
        assert len(origin.requests) == expected.count(200)
    link.close()
