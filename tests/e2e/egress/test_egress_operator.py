"""What the operator sets: profiles, an upstream proxy, the master key."""

import base64
import json
import socket
import ssl

import pytest
from duplex import splice
from egress import Plugged, bearer_rule, policy, selector, store_secret
from harness import eventually
from http_ends import Wire
from origins import CLIENT_FIRST, NAMELESS, fetch, fresh_origin, talk, trusting

from client import expect


@pytest.mark.main_path
def test_profiles_add_rules_and_no_policy_loosens_them(
    own_server, outside, origin, decoy, tmp_path
):
    third = fresh_origin(outside, "third")
    profiles = {
        "mirror": {"allow": [selector(origin.name)]},
        "floor": {"mandatory": True, "deny": [selector(decoy.name)]},
        "narrow": {"only": [selector(origin.name), selector(decoy.name)]},
    }
    file = tmp_path / "profiles.json"
    file.write_text(json.dumps(profiles))
    api = own_server.start(*outside.flags, "--egress-profiles", file).api
    link = Plugged(api, network_policy={"profiles": ["mirror"]})

    def statuses():
        return [fetch(link, each).status for each in (origin, decoy, third)]

    assert statuses() == [200, 403, 403]
    link.allow(decoy.name, decoy.address, default="allow")
    assert statuses() == [200, 403, 200]
    link.allow(third.name, default="allow", exempt=[origin.name], profiles=["narrow"])
    assert statuses() == [200, 403, 403]
    assert talk(link, third) == b""
    with pytest.raises(ssl.SSLCertVerificationError):
        fetch(link, origin, context=trusting(outside))
    assert decoy.connections == []
    expect(api.post("/v1/sandboxes", json={"network_policy": {"profiles": ["other"]}}), 400)

    # A profile that has gone might have held a limit.
    own_server.restart(*outside.flags)
    eventually(lambda: fetch(link, origin).status == 403)
    link.close()


@pytest.mark.main_path
def test_an_upstream_proxy_carries_everything_to_the_checked_address(own_server, outside, origin):
    asked = []

    def tunnel(connection):
        wire = Wire(connection)
        target = wire.line().split()[1]
        asked.append((target, dict(wire.fields())["proxy-authorization"]))
        host, port = target.split(":")
        onward = socket.create_connection((host, int(port)))
        wire.send("HTTP/1.1 200 OK\r\n\r\n")
        splice(connection, onward)

    proxy = outside.host()
    outside.serve(proxy, 3128, tunnel)
    url = f"http://me:p%40ss@{proxy}:3128"
    api = own_server.start(*outside.flags, "--upstream-proxy", url).api
    link = Plugged(api, network_policy=policy(default="allow"))
    assert [fetch(link, origin, how).status for how in ("http", "https", "h2")] == [200] * 3
    assert talk(link, origin) == NAMELESS
    with link.connect(origin.address, CLIENT_FIRST, socket.SOCK_DGRAM) as datagrams:
        datagrams.send(b"around the proxy")
    eventually(lambda: link.audit(kind="udp", decision="deny"))
    with Wire(link.connect("10.1.2.3", 80)) as wire:
        assert wire.ask("GET / HTTP/1.1\r\nHost: 10.1.2.3\r\n\r\n").status == 403
    login = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert asked == [(f"{origin.address}:{port}", login) for port in (80, 443, 443, CLIENT_FIRST)]
    assert origin.datagrams == []
    link.close()


def test_secrets_need_their_master_key_and_their_own_row(
    own_server, outside, origin, decoy, tmp_path
):
    api = own_server.start(*outside.flags).api
    secret = store_secret(api, "a-value-to-keep", origin.name)
    own_server.stop()
    key = own_server.data / "private/master.key"
    assert (key.stat().st_uid, key.stat().st_mode & 0o777) == (0, 0o600)
    moved, wrong = tmp_path / "moved", tmp_path / "wrong"
    moved.write_text(key.read_text())
    wrong.write_text("ab" * 32)
    assert "master key does not open" in own_server.refusal("--master-key", wrong)

    api = own_server.start(*outside.flags, "--master-key", moved).api
    link = Plugged(
        api, network_policy=policy(origin.name, rules=[bearer_rule(origin.name, secret)])
    )
    fetch(link, origin)
    assert origin.requests[0]["authorization"] == "Bearer a-value-to-keep"
    own_server.sql("UPDATE secrets SET hosts = ? WHERE id = ?", f'["{decoy.name}"]', secret["id"])
    link.allow(decoy.name, rules=[bearer_rule(decoy.name, secret)])
    assert fetch(link, decoy).status == 503
    assert decoy.requests == []
    link.close()


@pytest.mark.parametrize(
    ("flag", "value", "content", "complaint"),
    [
        ("--dns", "resolver.test", None, "--dns takes an address"),
        ("--allow-private", "10.0.0.0/33", None, "--allow-private takes"),
        ("--upstream-proxy", "socks5://me:hidden@127.0.0.1", None, "--upstream-proxy takes"),
        ("--upstream-ca", None, "no certificate", "holds no PEM certificate"),
        ("--master-key", None, "short", "64 hex digits"),
        ("--egress-profiles", None, '{"a":\n{', "line 2"),
        ("--egress-profiles", None, '{"a": {"denny": []}}', "a: unknown field 'denny'"),
    ],
)
def test_a_bad_flag_is_explained(own_server, tmp_path, flag, value, content, complaint):
    (tmp_path / "file").write_text(content or "")
    said = own_server.refusal(flag, value or tmp_path / "file")
    assert complaint in said
    assert "hidden" not in said
