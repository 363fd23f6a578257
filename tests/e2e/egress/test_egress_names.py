"""Names in SNI, Host and :authority: how they match, and that only the checked one is dialled."""

import base64
import os
import ssl

import dns.rcode
import pytest
from client_hellos import client_hello, is_served, records, sized
from egress import policy
from harness import PATIENCE, eventually
from http_ends import Wire
from origins import CLIENT_FIRST, NAMELESS, connect, fetch, status_or_cut, talk, trusting

EVERY_WAY = pytest.mark.parametrize("how", ["http", "https", "h2", "h2c"])
EXEMPT_OR_NOT = pytest.mark.parametrize("exempt", [False, True], ids=["intercepted", "exempt"])
BAD_LABELS = ["nul\0", "[x]", "\xe9", "", "a..b", "x" * 64, "a b", "a/b", ".".join(["x" * 60] * 4)]
PADDING, ECH = 21, 0xFE0D


def request(host, target="/"):
    return f"GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n"


def assert_first_to_arrive(link, origin, name=None):
    """That a proper request passes, and that nothing was dialled before it."""
    assert fetch(link, origin, "http", "/control", name=name).status == 200
    assert (origin.connections, origin.targets) == ([80], ["/control"])


@pytest.mark.main_path
@pytest.mark.parametrize("how", ["https", "h2"])
def test_g09_an_unlisted_name_at_an_allowed_address_is_refused(link, outside, origin, how):
    neighbour = origin.alias(f"neighbour.{origin.name}")
    link.allow(origin.name)
    link.lookup(origin.name)
    with connect(link, origin, how, neighbour) as client:
        assert client.get().status == 403
    with connect(link, origin, how, neighbour) as client:
        assert client.get(host=origin.name).status == 403
    assert_first_to_arrive(link, origin)
    assert (neighbour, "A") not in outside.resolver.asked


@pytest.mark.main_path
@EXEMPT_OR_NOT
def test_g09_an_allowed_name_never_leads_to_another_address(link, outside, origin, decoy, exempt):
    link.allow(origin.name, exempt=[origin.name] * exempt)
    context = trusting(outside) if exempt else None
    assert fetch(link, decoy, name=origin.name, context=context).status == 200
    assert (origin.server_names, origin.targets, decoy.connections) == ([origin.name], ["/"], [])


@pytest.mark.parametrize("when", ["first", "kept alive", "pipelined"])
def test_g10_every_plain_request_is_checked(link, origin, when):
    neighbour = origin.alias(f"neighbour.{origin.name}")
    link.allow(origin.name)
    link.lookup(origin.name)
    with connect(link, origin, "http") as client:
        if when == "kept alive":
            assert client.get("/allowed").status == 200
        if when == "pipelined":
            assert client.ask(request(origin.name, "/allowed") + request(neighbour)).status == 200
        else:
            client.send(request(neighbour))
        assert client.reply().status == 403
    assert fetch(link, origin, "http", "/allowed").status == 200
    assert set(origin.targets) == {"/allowed"}


@pytest.mark.parametrize("how", ["http", "h2c"])
def test_g10_each_host_on_a_plain_connection_is_dialled_itself(link, origin, decoy, how):
    link.allow(origin.name, decoy.name)
    with connect(link, origin, how) as client:
        for target, each in [("/1", origin), ("/2", decoy), ("/3", origin)]:
            assert client.get(target, host=each.name).status == 200
    assert (origin.targets, decoy.targets) == (["/1", "/3"], ["/2"])


def test_g10_an_address_in_host_is_not_the_name(link, origin):
    link.allow(origin.name)
    link.lookup(origin.name)
    assert fetch(link, origin, "http", name=origin.address).status == 403
    assert_first_to_arrive(link, origin)


@pytest.mark.parametrize(
    ("how", "host"),
    [
        ("https", "neighbour.{}"),
        ("https", "unlisted.test"),
        ("https", "{}:8443"),
        ("https", "{}:80"),
        ("http", "{}:8080"),
    ],
)
def test_g11_host_must_agree_with_the_connection(link, origin, how, host):
    neighbour = origin.alias(f"neighbour.{origin.name}")
    link.allow(neighbour, {"domain": origin.name, "ports": [80, 443, 8080, 8443]})
    with connect(link, origin, how) as client:
        assert client.get(host=host.format(origin.name)).status == 403
    with connect(link, origin, how) as client:
        port = client.socket.getpeername()[1]
        assert client.get("/control", host=f"{origin.name}:{port}").status == 200
        assert client.get(host=host.format(origin.name)).status == 403
    assert origin.targets == ["/control"]


@pytest.mark.parametrize("origin_speaks", ["http/1.1", "h2"])
def test_g12_only_the_stream_with_another_authority_is_refused(link, origin, origin_speaks):
    name, neighbour, origin.alpn = origin.name, origin.alias(f"n.{origin.name}"), origin_speaks
    link.allow(name, neighbour)
    with connect(link, origin, "h2") as client:
        bystander = client.open("/bystander")
        bystander.write(b"begun")
        for host, fields in [
            (neighbour, {}),
            (f"{name}:8443", {}),
            (name, {"host": neighbour}),
            (neighbour, {"host": name}),
            (name, [("host", name), ("host", neighbour)]),
        ]:
            stream = client.open("/refused", fields, "GET", host, end=True)
            assert status_or_cut(stream) in (400, 403, "cut"), (host, fields)
        bystander.end()
        assert bystander.finish().status == 200
        assert client.get("/control", {"host": name}).status == 200
    assert origin.targets == ["/bystander", "/control"]


def test_g13_without_interception_a_name_admits_only_exempt_tls(link, outside, origin, decoy):
    link.allow(origin.name, decoy.name, exempt=[decoy.name], tls_interception="off")
    link.lookup(origin.name)
    assert not is_served(link, origin, client_hello(origin.name))
    assert fetch(link, decoy, context=trusting(outside)).status == 200
    assert decoy.targets == ["/"]
    assert_first_to_arrive(link, origin)


def test_g13_tls_that_holds_no_http_is_not_relayed(link, origin):
    link.allow(origin.name)
    with connect(link, origin) as client:
        client.send(NAMELESS + b"\r\n\r\n")
        client.rest()
    assert fetch(link, origin, target="/control").status == 200
    assert origin.raw.startswith(b"GET /control ")


def test_without_interception_an_address_admits_tls_unopened(link, outside, origin):
    link.allow(origin.address, tls_interception="off")
    assert fetch(link, origin, context=trusting(outside)).status == 200
    assert origin.server_names == [origin.name]


@pytest.mark.parametrize("how", ["http", "https"])
def test_an_address_rule_admits_requests_without_a_name(link, origin, how):
    link.allow(origin.address)
    assert fetch(link, origin, how, name=origin.address).status == 200
    assert [each.host for each in origin.requests] == [origin.address]


def test_an_exemption_carries_client_certificates(link, outside, origin):
    link.allow(origin.name, exempt=[origin.name])
    # Whether a certificate is demanded is settled before SNI picks a context, hence a server apart.
    demanding = outside.authority.context(origin.name)
    demanding.verify_mode = ssl.CERT_REQUIRED
    demanding.load_verify_locations(outside.authority.root)
    seen = []

    def serve(connection):
        with demanding.wrap_socket(connection, server_side=True) as secured:
            seen.append(secured.getpeercert()["subjectAltName"])
            secured.sendall(b"welcome")

    outside.serve(outside.host(origin.name), 443, serve)
    context = trusting(outside)
    context.load_cert_chain(outside.authority.issue("client.test"))
    with connect(link, origin, context=context) as client:
        assert client.take(7) == b"welcome"
    assert seen == [(("DNS", "client.test"),)]


def test_an_exemption_grants_no_access(link, outside, origin):
    link.allow({"domain": origin.name, "ports": [80]}, exempt=[origin.name])
    with pytest.raises((ssl.SSLError, ConnectionError)):
        fetch(link, origin, context=trusting(outside))
    assert_first_to_arrive(link, origin)


def test_an_exemption_covers_only_its_ports(link, outside, origin):
    exemption = {"domain": origin.name, "ports": [8443]}
    link.allow({"domain": origin.name, "ports": [443, 8443]}, exempt=[exemption])
    assert fetch(link, origin, port=8443, context=trusting(outside)).status == 200
    assert fetch(link, origin).status == 200
    assert origin.connections == [8443, 443]


@EVERY_WAY
def test_a_refusal_names_the_host_and_the_rule_to_add(link, origin, how):
    link.allow()
    reply = fetch(link, origin, how)
    assert (reply.status, origin.connections) == (403, [])
    assert reply["x-airlock-error"]
    assert reply["content-type"].startswith("text/plain")
    [line] = reply.body.decode().splitlines()
    assert origin.name in line
    assert "allow" in line
    link.allow(origin.name)
    reply = fetch(link, origin, how)
    assert (reply.status, reply["x-airlock-error"], origin.targets) == (200, None, ["/"])


@pytest.mark.parametrize(("how", "port"), [("http", 8080), ("https", 8443)])
def test_a_name_covers_other_ports_only_if_it_lists_them(link, origin, how, port):
    link.allow(origin.name)
    reply = fetch(link, origin, how, port=port)
    assert reply.status == 403
    assert str(port) in reply.body.decode()
    link.allow({"domain": origin.name, "ports": [port]})
    assert fetch(link, origin, how, port=port).status == 200
    assert origin.connections == [port]
    assert [each.host for each in origin.requests] == [f"{origin.name}:{port}"]


@EXEMPT_OR_NOT
def test_g21_tls_without_a_proper_name_is_closed(link, origin, exempt):
    name, names = origin.name, [origin.name, f"*.{origin.name}"]
    link.allow(*names, exempt=names * exempt)
    link.lookup(name)
    for hello in [
        client_hello(),
        client_hello(""),
        client_hello(origin.address),
        client_hello(f"{name}:443"),
        client_hello(f"{name}\0.other.test"),
        client_hello(name, "other.test"),
        client_hello(name, extensions=[(0, b"\0\x0d\0\0\x0aother.test")]),
    ]:
        assert not is_served(link, origin, hello), hello
    assert_first_to_arrive(link, origin)
    assert is_served(link, origin, client_hello(name))


@EXEMPT_OR_NOT
def test_g22_with_ech_only_the_outer_name_is_served(link, origin, decoy, exempt):
    link.allow(origin.name, decoy.name, exempt=[origin.name] * exempt)
    grease = b"\0\0\1\0\1\7" + b"\0\x20" + os.urandom(32) + b"\0\x90" + os.urandom(144)
    with Wire(link.connect(decoy.address, 443)) as wire:
        wire.send(client_hello(origin.name, extensions=[(ECH, grease)]))
        while origin.name.encode() not in wire.raw:  # in the certificate
            assert wire.fill()
    assert fetch(link, origin, "http").status == 200
    assert origin.server_names == [origin.name] or not exempt
    assert decoy.connections == []


def test_g22_no_lookup_gives_ech_keys(link, outside, origin):
    link.allow(origin.name)
    keys = base64.b64encode(sized(2, ECH.to_bytes(2) + sized(2, b"ECHKEY"))).decode()
    for kind in ("HTTPS", "SVCB"):
        outside.resolver.records[origin.name].append((origin.name, kind, f"1 . ech={keys}"))
    for kind in ("HTTPS", "SVCB", "ANY", "TXT", "A"):
        reply = link.lookup(origin.name, kind)
        assert b"ECHKEY" not in reply.to_wire(), kind
    assert origin.address in reply.to_text()


@EXEMPT_OR_NOT
@pytest.mark.parametrize("split", ["segments", "records", "large"])
def test_g23_a_split_hello_gets_the_same_verdict(link, origin, split, exempt):
    def greet(name):
        hello = client_hello(name, extensions=[(PADDING, bytes(16000 if split == "large" else 0))])
        hello = records(hello[5:], 3) if split == "records" else hello
        size = 1 if split == "segments" else len(hello)
        with Wire(link.connect(origin.address, 443)) as wire:
            for at in range(0, len(hello), size):
                wire.send(hello[at : at + size])
            return wire.some()

    denied = origin.alias(f"denied.{origin.name}")
    link.allow(origin.name, origin.address, deny=[denied], exempt=[origin.name] * exempt)
    greet(denied)
    assert_first_to_arrive(link, origin)
    assert greet(origin.name).startswith(b"\x16")
    assert origin.server_names == [origin.name] or not exempt


@pytest.mark.parametrize("rule", ["name", "address"])
def test_g23_an_oversized_hello_is_closed(link, origin, rule):
    allowed = origin.name if rule == "name" else origin.address
    link.allow(allowed, exempt=[allowed])
    hello = client_hello(origin.name, extensions=[(PADDING, bytes(17000))])
    assert not is_served(link, origin, hello)
    assert_first_to_arrive(link, origin)


def test_g23_an_unfinished_hello_is_closed(link, origin, decoy):
    link.allow(origin.name, decoy.address, exempt=[origin.name])
    link.lookup(origin.name)
    with (
        Wire(link.connect(origin.address, 443)) as by_name,
        Wire(link.connect(decoy.address, 443)) as by_address,
    ):
        by_name.send(client_hello(origin.name)[:-1])
        by_address.send(client_hello(decoy.name)[:-1])
        by_name.socket.settimeout(60 * PATIENCE)  # the gateway waits for 30 s
        assert not by_name.rest().startswith(b"\x16")
        assert not by_address.rest().startswith(b"\x16")
    assert_first_to_arrive(link, origin)
    assert_first_to_arrive(link, decoy)


def test_g23_waiting_does_not_hide_a_denied_name(link, origin):
    link.allow(origin.address, deny=[origin.name])
    with Wire(link.connect(origin.address, CLIENT_FIRST)) as wire:
        eventually(lambda: origin.connections)  # dialled, in case the server speaks first
        wire.send(client_hello(origin.name))
        wire.some()
    assert talk(link, origin) == NAMELESS
    assert origin.raw == NAMELESS


@pytest.mark.parametrize("port", [80, 443, CLIENT_FIRST])
def test_g24_other_protocols_do_not_pass_under_a_name(link, origin, port):
    link.allow(origin.name, {"domain": origin.name, "ports": [80, 443]}, exempt=[origin.name])
    link.lookup(origin.name)
    for data in (NAMELESS, b"SSH-2.0-client\r\n", b"\x16\3\1\0\4\2\0\0\0"):
        # An alert or a 400 is as good as silence.
        assert talk(link, origin, port, data)[:1] in (b"", b"\x15", b"H"), data
    assert_first_to_arrive(link, origin)


@pytest.mark.parametrize("spell", [str.upper, "{}.".format], ids=["case", "final dot"])
def test_g29_spelling_does_not_change_the_verdict(link, origin, decoy, spell):
    link.allow(deny=[decoy.name], default="allow", exempt=[origin.name])
    assert fetch(link, decoy, "http", name=spell(decoy.name)).status == 403
    assert link.lookup(spell(decoy.name)).rcode() == dns.rcode.REFUSED
    link.allow(origin.name, decoy.address, deny=[decoy.name], exempt=[origin.name, decoy.address])
    talk(link, decoy, 443, client_hello(spell(decoy.name)))
    assert is_served(link, origin, client_hello(spell(origin.name)))
    link.allow(origin.name.upper())
    for how in ("http", "https", "h2"):
        with connect(link, origin, how) as client:
            assert client.get(host=spell(origin.name)).status == 200
    assert (origin.connections[0], origin.targets, decoy.connections) == (443, ["/"] * 3, [])


def test_g29_a_malformed_name_is_refused(link, outside, origin):
    link.allow(f"*.{origin.name}", exempt=[f"*.{origin.name}"])
    outside.resolver.asked.clear()
    proper = origin.alias(f"{'x' * 63}.{origin.name}")
    for name in [*(f"{label}.{origin.name}" for label in BAD_LABELS), f"[{proper}]", f"{proper}.."]:
        assert fetch(link, origin, "http", name=name).status in (400, 403), name
        assert not is_served(link, origin, client_hello(name)), name
    assert_first_to_arrive(link, origin, proper)
    assert outside.resolver.asked == [(proper, "A")]


@pytest.mark.main_path
@pytest.mark.parametrize("role", ["allow", "deny"])
def test_g30_a_wildcard_matches_every_name_below_it(link, origin, role):
    below = [origin.alias(each.format(origin.name)) for each in ("x.{}", "y.x.{}")]
    others = [origin.alias(each.format(origin.name)) for each in ("{}", "x{}", "{}.b.test")]
    if role == "allow":
        link.allow(f"*.{origin.name}")
    else:
        link.allow(deny=[f"*.{origin.name}"], default="allow")
    passing = below if role == "allow" else others
    for name in below + others:
        assert bool(link.lookup(name).answer) == (name in passing), name
    for name in below + others:
        for how in ("http", "https"):
            assert fetch(link, origin, how, name=name).status == (200 if name in passing else 403)
    assert [each.host for each in origin.requests] == [name for name in passing for _ in range(2)]


@EVERY_WAY
@pytest.mark.parametrize("under", ["default", "address"])
def test_g31_a_denied_name_is_refused_under_a_wider_allow(link, origin, under, how):
    denied = origin.alias(f"denied.{origin.name}")
    if under == "default":
        link.allow(deny=[denied], default="allow")
    else:
        link.allow(origin.address, deny=[denied])
    assert fetch(link, origin, how, name=denied).status == 403
    with connect(link, origin, how) as client:
        assert client.get("/control").status == 200
        assert client.get(host=denied).status == 403
    assert origin.targets == ["/control"]
    assert denied not in origin.server_names


def test_g31_a_denied_name_is_refused_inside_tls_without_sni(link, origin):
    link.allow(origin.address, deny=[origin.name])
    with connect(link, origin, name=origin.address) as client:
        assert client.get("/control").status == 200
        assert client.get(host=origin.name).status == 403
    assert origin.targets == ["/control"]


def test_g31_a_denied_name_is_refused_without_interception(link, origin):
    denied = origin.alias(f"denied.{origin.name}")
    link.allow(origin.address, deny=[denied], tls_interception="off")
    assert not is_served(link, origin, client_hello(denied))
    assert is_served(link, origin, client_hello(origin.name))
    assert origin.server_names == [origin.name]


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("allow", "deny"),
    [
        ("x.{name}", "x.{name}"),
        ("x.{name}", "*.{name}"),
        ("*.{name}", "x.{name}"),
        ("x.{name}", "{address}"),
        ("{address}/32", "{address}/32"),
        ("0.0.0.0/0", "{address}/32"),
    ],
)
def test_g32_a_deny_beats_an_allow(link, origin, decoy, allow, deny):
    name, words = origin.alias(f"x.{origin.name}"), vars(origin)
    link.allow(allow.format_map(words), decoy.name, deny=[deny.format_map(words)])
    for how in ("http", "https"):
        assert fetch(link, origin, how, name=name).status == 403
    assert_first_to_arrive(link, decoy)
    assert origin.connections == []


def test_g32_the_widest_and_narrowest_ranges_are_exact(link, origin, decoy):
    for allow, deny, passing in [
        ([f"{origin.address}/32"], [], [origin]),
        ([f"{decoy.address}/32"], [], [decoy]),
        (["0.0.0.0/0"], [], [origin, decoy]),
        ([f"{origin.address}/32"], ["0.0.0.0/0"], []),
        (["::/0"], [], []),
    ]:
        link.allow(*allow, deny=deny)
        assert [each for each in (origin, decoy) if talk(link, each)] == passing, (allow, deny)
    assert origin.raw == decoy.raw == NAMELESS * 2


def test_g32_a_deny_with_ports_leaves_the_others(link, origin):
    link.allow(origin.name, deny=[{"domain": origin.name, "ports": [443]}])
    assert fetch(link, origin).status == 403
    assert_first_to_arrive(link, origin)


def test_g32_a_policy_with_an_unknown_key_is_rejected(link, origin, decoy):
    link.allow(origin.name)
    for wanted in [
        policy(decoy.name, egres={}),
        {"egress": {"allow": [{"domain": decoy.name}], "block": []}},
        policy({"domain": decoy.name, "protocol": "tcp"}),
    ]:
        body = {"network_policy": {"mode": "set", "policy": wanted}}
        assert link.api.request("PATCH", link.sandbox.path, json=body).status_code == 422, wanted
    assert fetch(link, decoy, "http").status == 403
    assert_first_to_arrive(link, origin)
    assert decoy.connections == []
