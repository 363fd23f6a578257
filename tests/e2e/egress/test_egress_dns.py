"""What resolves, and which answers let a flow that carries no name through."""

import itertools
import socket
import time
from contextlib import closing, suppress

import dns.edns
import dns.flags
import dns.message
import dns.query
import dns.rcode
import dns.rdatatype
import dns.rrset
import pytest
from client_hellos import client_hello, is_served, sized
from egress import Plugged, policy
from harness import eventually
from http_ends import TIMEOUT, Wire
from origins import CLIENT_FIRST, GREETING, NAMELESS, SERVER_FIRST, connect, fetch, talk
from outside import ROUTER, Resolver

LONG_TEXT = " ".join(['"' + "x" * 250 + '"'] * 3)
TRANSPORTS = pytest.mark.parametrize("tcp", [False, True], ids=["udp", "tcp"])


@pytest.fixture
def resolver(outside):
    outside.resolver.asked.clear()
    return outside.resolver


@pytest.fixture(scope="module")
def other_resolver(outside):
    address = outside.host()
    return address, Resolver(outside, address)


def with_ports(name):
    return {"domain": name, "ports": [80, 443, CLIENT_FIRST, SERVER_FIRST]}


def values(reply, kind="A"):
    wanted = dns.rdatatype.from_text(kind)
    return [each.to_text() for rrset in reply.answer if rrset.rdtype == wanted for each in rrset]


def ask(link, query):
    with link.entered():
        return dns.query.udp(query, ROUTER, TIMEOUT)


def assert_only_origin_is_tied(link, origin, decoy):
    assert talk(link, decoy) == b""
    assert values(link.lookup(origin.name)) == [origin.address]
    assert talk(link, decoy) == b""
    assert talk(link, origin) == NAMELESS
    assert (origin.connections[-1], decoy.connections) == (CLIENT_FIRST, [])


@pytest.mark.parametrize("flags", [dns.flags.QR, dns.flags.RD], ids=["reply", "query"])
def test_g04_an_answer_from_the_guest_is_no_evidence(link, origin, decoy, flags):
    link.allow(with_ports(origin.name))
    forged = dns.message.make_query(origin.name, "A", flags=flags)
    forged.answer.append(dns.rrset.from_text(f"{origin.name}.", 300, "IN", "A", decoy.address))
    with link.connect(ROUTER, 53, socket.SOCK_DGRAM) as connection:
        connection.send(forged.to_wire())
        assert_only_origin_is_tied(link, origin, decoy)


@pytest.mark.parametrize("how", ["http", "https", "h2"])
def test_g04_a_hosts_entry_does_not_choose_what_is_dialled(link, origin, decoy, how):
    link.allow(with_ports(origin.name))
    assert fetch(link, decoy, how, name=origin.name).status == 200
    assert origin.targets == ["/"]
    assert_only_origin_is_tied(link, origin, decoy)


def test_g05_unrelated_records_do_not_count(link, resolver, origin, decoy):
    link.allow(with_ports(origin.name), with_ports(decoy.name))
    resolver.records[origin.name][:0] = [
        (decoy.name, "A", decoy.address),
        (f"stray.{origin.name}", "CNAME", f"{decoy.name}."),
    ]
    assert fetch(link, decoy, "http", name=origin.name).status == 200
    assert_only_origin_is_tied(link, origin, decoy)


def chain(name, hops, address):
    """Without an address, it is a loop."""
    names = [name, *(f"hop{n}.{name}" for n in range(hops))]
    last = ("A", address) if address else ("CNAME", f"{name}.")
    return [*((a, "CNAME", f"{b}.") for a, b in itertools.pairwise(names)), (names[-1], *last)]


@pytest.mark.parametrize("fault", ["long", "loop"])
def test_g05_only_a_bounded_chain_counts(link, resolver, origin, decoy, fault):
    link.allow(with_ports(origin.name), with_ports(decoy.name))
    resolver.records[origin.name] = chain(origin.name, 8, origin.address)
    resolver.records[decoy.name] = {
        "long": chain(decoy.name, 9, decoy.address),
        "loop": [*chain(decoy.name, 2, None), (f"stray.{decoy.name}", "A", decoy.address)],
    }[fault]
    assert values(link.lookup(decoy.name)) == []
    assert fetch(link, decoy, "http").status == 502
    assert_only_origin_is_tied(link, origin, decoy)
    assert link.lookup(f"hop0.{origin.name}").rcode() == dns.rcode.REFUSED


@pytest.mark.parametrize("change", ["name removed", "port removed", "name denied"])
def test_g06_evidence_is_revoked_with_its_rule(link, origin, decoy, change):
    kept = with_ports(origin.name)
    link.allow(kept, with_ports(decoy.name))
    link.lookup(origin.name)
    link.lookup(decoy.name)
    assert talk(link, decoy) == NAMELESS
    if change == "name denied":
        link.allow(kept, with_ports(decoy.name), deny=[decoy.name])
    else:
        link.allow(kept, *([decoy.name] if change == "port removed" else []))
    assert (talk(link, decoy), talk(link, origin)) == (b"", NAMELESS)
    assert decoy.connections == [CLIENT_FIRST]


def test_g06_evidence_is_not_shared_between_sandboxes(link, origin):
    link.allow(with_ports(origin.name))
    with closing(Plugged(link.api, network_policy=policy(with_ports(origin.name)))) as other:
        other.lookup(origin.name)
        assert (talk(link, origin), talk(other, origin)) == (b"", NAMELESS)
    assert origin.connections == [CLIENT_FIRST]


@pytest.mark.main_path
@TRANSPORTS
def test_g07_a_name_off_the_list_is_refused_locally(link, resolver, origin, decoy, tcp):
    link.allow(origin.name, f"*.{decoy.name}", deny=[f"denied.{decoy.name}"])
    names = [
        decoy.name,
        f"data.{origin.name}",
        f"denied.{decoy.name}",
        rf"dot-in-label\.{decoy.name}",
        "1.100.51.198.in-addr.arpa",
    ]
    for name, kind in itertools.product(names, ["A", "AAAA", "TXT", "SRV", "PTR", "NS", "ANY"]):
        reply = link.lookup(name, kind, tcp=tcp)
        assert (reply.rcode(), reply.answer) == (dns.rcode.REFUSED, []), (name, kind)
    assert values(link.lookup(origin.name, tcp=tcp)) == [origin.address]
    assert resolver.asked == [(origin.name, "A")]


def test_g07_nothing_rides_upstream_with_an_allowed_name(link, resolver, origin, monkeypatch):
    link.allow(origin.name)
    received, answer = [], resolver.answer
    monkeypatch.setattr(resolver, "answer", lambda q, most: received.append(q) or answer(q, most))
    two_questions = dns.message.make_query(origin.name, "A")
    two_questions.question += dns.message.make_query("smuggled.test", "A").question
    extra_record = dns.message.make_query(origin.name, "A")
    extra_record.additional.append(dns.rrset.from_text("smuggled.test.", 0, "IN", "TXT", "x"))
    option = dns.edns.GenericOption(65001, b"smuggled")
    with link.connect(ROUTER, 53, socket.SOCK_DGRAM) as connection:
        connection.send(two_questions.to_wire())
        connection.send(extra_record.to_wire())
        reply = ask(link, dns.message.make_query(origin.name.upper(), "A", options=[option]))
    assert values(reply) == [origin.address]
    assert received
    assert not [query for query in received if b"smuggled" in query]


def test_a_refused_lookup_says_why(link, origin):
    link.allow()
    [error] = link.lookup(origin.name).get_options(dns.edns.OptionType.EDE)
    assert error.text


def test_g08_another_resolver_needs_a_rule(link, other_resolver, origin):
    address, other = other_resolver
    link.allow(origin.name)
    query = dns.message.make_query(origin.name, "TXT").to_wire()
    with link.connect(address, 53, socket.SOCK_DGRAM) as connection:
        connection.send(query)
    with suppress(ConnectionError), Wire(link.connect(address, 53)) as wire:
        wire.send(sized(2, query))
        assert wire.rest() == b""
    link.lookup(origin.name)  # by when the datagram has been judged
    link.allow(address)
    link.lookup(origin.name, server=address)
    assert [kind for name, kind in other.asked if name == origin.name] == ["A"]


@TRANSPORTS
def test_g08_another_resolver_gives_no_evidence(link, other_resolver, origin, decoy, tcp):
    address, other = other_resolver
    other.point(origin.name, decoy.address)
    link.allow(with_ports(origin.name), address)
    assert values(link.lookup(origin.name, server=address, tcp=tcp)) == [decoy.address]
    assert_only_origin_is_tied(link, origin, decoy)


def test_g08_dns_over_https_gives_no_evidence(link, origin, decoy):
    link.allow(with_ports(origin.name))
    query = dns.message.make_query(origin.name, "A")
    reply = dns.message.make_response(query)
    reply.answer.append(dns.rrset.from_text(f"{origin.name}.", 300, "IN", "A", decoy.address))
    kind = {"content-type": "application/dns-message"}
    origin.answer(reply.to_wire(), kind)
    with connect(link, origin) as client:
        assert client.post("/dns-query", query.to_wire(), kind).body == reply.to_wire()
    assert_only_origin_is_tied(link, origin, decoy)


def test_g08_dns_over_tls_needs_a_rule_for_its_port(link, origin):
    link.allow(origin.name, exempt=[origin.name])
    link.lookup(origin.name)
    assert fetch(link, origin, port=853).status == 403
    link.allow({"domain": origin.name, "ports": [853]}, exempt=[origin.name])
    assert is_served(link, origin, client_hello(origin.name), 853)
    assert origin.connections == [853]


@pytest.mark.parametrize("address", ["1.1.1.1", "8.8.8.8"])
def test_g08_the_gateway_answers_for_well_known_resolvers(link, outside, origin, decoy, address):
    mock = Resolver(outside, address)
    link.allow(origin.name)
    for tcp in (False, True):
        assert values(link.lookup(origin.name, server=address, tcp=tcp)) == [origin.address]
        assert link.lookup(decoy.name, server=address, tcp=tcp).rcode() == dns.rcode.REFUSED
    assert mock.asked == []


def test_lookups_share_a_tcp_connection(link, origin, decoy):
    link.allow(origin.name, decoy.name)
    queries = [dns.message.make_query(each.name, "A").to_wire() for each in (origin, decoy)]
    with Wire(link.connect(ROUTER, 53)) as wire:
        wire.send(b"".join(sized(2, query) for query in queries))
        replies = [dns.message.from_wire(wire.take(int.from_bytes(wire.take(2)))) for _ in queries]
    assert {values(reply)[0] for reply in replies} == {origin.address, decoy.address}


def test_a_truncated_answer_is_asked_for_again_over_tcp(link, resolver, origin):
    link.allow(origin.name)
    resolver.records[origin.name].insert(0, (origin.name, "TXT", LONG_TEXT))
    assert values(link.lookup(origin.name)) == [origin.address]
    assert resolver.asked == [(origin.name, "A")] * 2


def test_an_answer_too_long_for_the_guest_is_truncated(link, resolver, origin):
    link.allow(origin.name)
    resolver.records[origin.name] = [(origin.name, "TXT", LONG_TEXT)]
    assert ask(link, dns.message.make_query(origin.name, "TXT")).flags & dns.flags.TC
    assert values(link.lookup(origin.name, "TXT", tcp=True), "TXT") == [LONG_TEXT]


@pytest.mark.parametrize(
    ("kind", "value"), [("AAAA", "2001:db8::1"), ("HTTPS", "1 . alpn=h3"), ("SVCB", "1 . port=1")]
)
def test_some_kinds_of_answer_are_empty(link, resolver, origin, kind, value):
    link.allow(origin.name)
    resolver.records[origin.name].append((origin.name, kind, value))
    reply = link.lookup(origin.name, kind)
    assert (reply.rcode(), reply.answer) == (dns.rcode.NOERROR, [])
    assert values(link.lookup(origin.name)) == [origin.address]


@pytest.mark.parametrize(("kind", "value"), [("SRV", "0 5 80 mirror.test."), ("TXT", '"a" "b"')])
def test_other_kinds_are_answered_for_allowed_names(link, resolver, origin, kind, value):
    name = f"_http._tcp.{origin.name}"
    link.allow(f"*.{origin.name}")
    resolver.records[name] = [(name, kind, value)]
    assert values(link.lookup(name, kind), kind) == [value]
    assert resolver.asked == [(name, kind)]


def test_an_allowed_name_that_does_not_exist(link, resolver, origin):
    link.allow(f"*.{origin.name}")
    assert link.lookup(f"no.{origin.name}").rcode() == dns.rcode.NXDOMAIN
    assert resolver.asked == [(f"no.{origin.name}", "A")]


@pytest.mark.main_path
@pytest.mark.parametrize("rule", ["name", "address"])
@pytest.mark.parametrize(
    ("port", "greeting", "first"),
    [
        (CLIENT_FIRST, b"", NAMELESS),
        (CLIENT_FIRST, b"", b"SSH-2.0-client\r\n"),
        (CLIENT_FIRST, b"", b"GET key\r\n"),
        (SERVER_FIRST, GREETING, b"SSH-2.0-client\r\n"),
    ],
    ids=["postgresql", "ssh", "redis", "server first"],
)
def test_a_port_rule_relays_a_nameless_flow(link, origin, rule, port, greeting, first):
    link.allow(with_ports(origin.name) if rule == "name" else origin.address)
    link.lookup(origin.name)
    bulk = bytes(range(256)) * 200
    with Wire(link.connect(origin.address, port)) as wire:
        assert wire.take(len(greeting)) == greeting
        wire.send(first)
        assert wire.take(len(first)) == first
        wire.send(bulk)
        wire.socket.shutdown(socket.SHUT_WR)
        assert wire.rest() == bulk
    assert origin.raw == first + bulk


@pytest.mark.parametrize("key", ["domain", "ip"])
def test_a_port_rule_covers_only_its_ports(link, origin, key):
    link.allow({key: origin.name if key == "domain" else origin.address, "ports": [CLIENT_FIRST]})
    link.lookup(origin.name)
    assert talk(link, origin, SERVER_FIRST) == b""
    assert fetch(link, origin, "http").status == 403
    assert talk(link, origin) == NAMELESS
    assert origin.connections == [CLIENT_FIRST]


def test_a_port_rule_carries_udp_once_the_name_is_resolved(link, origin, decoy):
    link.allow(with_ports(origin.name), with_ports(decoy.name))
    link.lookup(origin.name)
    sent = [b"one", bytes(1400), b"three"]
    with link.connect(decoy.address, CLIENT_FIRST, socket.SOCK_DGRAM) as connection:
        connection.send(b"no evidence")
    with link.connect(origin.address, CLIENT_FIRST, socket.SOCK_DGRAM) as connection:
        for datagram in sent:
            connection.send(datagram)
            assert connection.recv(2000) == datagram
    assert (origin.datagrams, decoy.datagrams) == (sent, [])


def ask_all(link, names):
    """Keeps 50 lookups under way. Returns the codes of the replies, and the seconds taken."""
    queries = [dns.message.make_query(name, "A").to_wire() for name in names]
    codes, started = [], time.monotonic()
    with link.connect(ROUTER, 53, socket.SOCK_DGRAM) as lookups:
        lookups.settimeout(TIMEOUT)
        for at in range(0, len(queries), 50):
            for query in queries[at : at + 50]:
                lookups.send(query)
            codes += [lookups.recv(512)[3] & 15 for _ in queries[at : at + 50]]
    return set(codes), time.monotonic() - started


def test_g45_lookups_are_slowed_to_their_rate(link, resolver):
    link.allow("*.paced.test")
    codes, seconds = ask_all(link, [f"{n}.paced.test" for n in range(400)])
    assert codes == {dns.rcode.NXDOMAIN}
    assert len(resolver.asked) == 400 <= 200 + 100 * seconds
    codes, seconds = ask_all(link, ["refused.test"] * 2000)
    assert codes == {dns.rcode.REFUSED}
    assert 1000 + 500 * seconds >= 2000


def test_g45_lookups_that_are_dropped_leave_a_record(link):
    def flood():
        for n in range(200):
            lookups.send(dns.message.make_query(f"{n}.dropped.test", "A").to_wire())
        return any("too fast" in each["reason"] for each in link.audit(host=ROUTER))

    link.allow("*.dropped.test")
    with link.connect(ROUTER, 53, socket.SOCK_DGRAM) as lookups:
        eventually(flood)
