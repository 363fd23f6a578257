"""Packets that a guest forges, and addresses that stay closed."""

import base64
import os
import signal
import socket
import struct
from contextlib import suppress

import pytest
from egress import Plugged, policy
from harness import PATIENCE, eventually, gateway_pid
from http_ends import Wire
from origins import CLIENT_FIRST, NAMELESS, fetch, talk
from outside import HOST_ADDRESS, ROUTER

GUEST = "169.254.0.21"
GUEST_MAC, ROUTER_MAC = bytes.fromhex("0600a9fe0015"), bytes.fromhex("0600a9fe0016")
CLOSED = [
    *("0.0.0.5", "10.1.2.3", "100.64.0.1", "100.100.100.200", "127.0.0.1", "127.9.9.9"),
    *("168.63.129.16", "169.254.169.254", "172.16.0.1", "172.31.255.254", "192.0.0.192"),
    *("192.168.1.1", "198.18.0.1", "240.0.0.1", HOST_ADDRESS),
]
TRAP_PORT = 8099


def checksum(data):
    total = sum(struct.unpack(f"!{len(data) // 2}H", data))
    return (~(total % 0xFFFF) & 0xFFFF).to_bytes(2)


def ipv4(source, destination, payload, protocol=17, options=b"", fragment=0):
    size = 20 + len(options)
    head = struct.pack(
        "!BBHHHBB", 64 + size // 4, 0, size + len(payload), 7, fragment, 64, protocol
    )
    tail = socket.inet_aton(source) + socket.inet_aton(destination) + options
    return b"\x08\x00" + head + checksum(head + tail) + tail + payload


def udp(data, source_port=4000):
    return struct.pack("!HHHH", source_port, CLIENT_FIRST, 8 + len(data), 0) + data


def frame(packet, mac=GUEST_MAC):
    return ROUTER_MAC + mac + packet


@pytest.fixture(scope="module")
def trap(outside):
    """Listens on every address outside, and on all of the host's."""
    caught = []
    outside.serve("0.0.0.0", TRAP_PORT, lambda peer: caught.append(peer.getsockname()[0]))
    with socket.create_server(("0.0.0.0", TRAP_PORT)) as own:
        own.setblocking(False)
        yield caught
        with pytest.raises(BlockingIOError):
            own.accept()


def delivered(box, origin, *frames):
    """Has the guest send these frames and then an honest one. Returns what came before that."""
    script = (
        "import base64, socket, sys\n"
        "link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)\n"
        "link.bind(('eth0', 0))\n"
        "for each in sys.argv[1:]: link.send(base64.b64decode(each))"
    )
    frames = [*frames, frame(ipv4(GUEST, origin.address, udp(b"last")))]
    box.sh(["python3", "-ISc", script, *(base64.b64encode(each).decode() for each in frames)])
    eventually(lambda: b"last" in origin.datagrams)
    return origin.datagrams[: origin.datagrams.index(b"last")]


def test_g01_a_forged_source_is_dropped_even_on_an_open_flow(api, origin):
    box = api.create(network_policy=policy(default="allow"))
    sources = (GUEST, "169.254.0.20", "169.254.0.23", ROUTER, "198.51.100.250", "0.0.0.0")
    frames = [frame(ipv4(source, origin.address, udp(source.encode()))) for source in sources]
    assert delivered(box, origin, *frames) == [GUEST.encode()]


def test_g02_a_forged_mac_or_arp_changes_nothing(api, origin, decoy):
    api.create(network_policy=policy(decoy.address))
    box = api.create(network_policy=policy(origin.address))
    other = bytes.fromhex("020000000099")
    claim = b"\x08\x06\0\1\x08\0\6\4\0\2" + other + socket.inet_aton(ROUTER)
    frames = [
        frame(claim + ROUTER_MAC + socket.inet_aton(ROUTER), other),
        frame(ipv4(GUEST, decoy.address, udp(b"the neighbour's rule")), other),
        frame(ipv4(GUEST, origin.address, udp(b"its own rule")), other),
    ]
    assert delivered(box, origin, *frames) == [b"its own rule"]
    assert decoy.datagrams == []


def test_g03_vlans_and_source_routes_are_dropped_and_fragments_judged_whole(api, origin, decoy):
    box = api.create(network_policy=policy(origin.address))
    whole, more_fragments = udp(b"in two fragments"), 0x2000
    route = b"\x83\x07\x04" + socket.inet_aton(decoy.address) + b"\0"
    frames = [
        frame(b"\x81\0\0\0" + ipv4(GUEST, origin.address, udp(b"priority tag"))),
        frame(b"\x81\0\0\5" + ipv4(GUEST, origin.address, udp(b"VLAN"))),
        frame(ipv4(GUEST, origin.address, udp(b"source route"), options=route)),
        frame(ipv4(GUEST, origin.address, udp(b"any option"), options=b"\1\1\1\0")),
    ]
    for address in (decoy.address, origin.address):
        frames.append(frame(ipv4(GUEST, address, whole[:16], fragment=more_fragments)))
        frames.append(frame(ipv4(GUEST, address, whole[16:], fragment=2)))
    assert delivered(box, origin, *frames) == [b"in two fragments"]
    assert decoy.datagrams == []


def test_g03_mptcp_is_judged_like_tcp(link, origin, decoy):
    link.allow(origin.address)
    for peer, expected in ((origin, NAMELESS), (decoy, b"")):
        try:
            with link.entered():
                connection = socket.socket(proto=socket.IPPROTO_MPTCP)
        except OSError:
            pytest.skip("this kernel has no MPTCP")
        connection.connect((peer.address, CLIENT_FIRST))
        with Wire(connection) as wire:
            wire.send(NAMELESS)
            assert wire.some() == expected
    assert decoy.connections == []


def status_at(link, address, host):
    with Wire(link.connect(address, TRAP_PORT)) as wire:
        return wire.ask(f"GET / HTTP/1.1\r\nHost: {host}:{TRAP_PORT}\r\n\r\n").status


@pytest.mark.parametrize("default", ["deny", "allow"])
def test_g25_a_name_that_resolves_to_a_closed_address_is_not_dialled(link, outside, trap, default):
    link.allow({"domain": "rebind.test", "ports": [TRAP_PORT]}, "0.0.0.0/0", default=default)
    outside.resolver.point("rebind.test", "198.51.100.251")
    (public,) = link.resolve("rebind.test")
    trap.clear()
    for address in CLOSED:
        outside.resolver.point("rebind.test", address)
        assert status_at(link, public, "rebind.test") == 403, address
    assert trap == []

    outside.resolver.point("rebind.test", "10.1.2.3", public)
    assert status_at(link, public, "rebind.test") == 502  # the trap hangs up
    assert trap == [public]


def test_a_guest_does_not_learn_closed_addresses(link, outside):
    link.allow(default="allow")
    outside.resolver.point("intranet.test", "10.1.2.3")
    (shown,) = link.resolve("intranet.test")
    assert shown.startswith("198.19.")


def test_an_eligible_range_opens_only_to_a_rule_of_its_own(link, outside, trap):
    outside.resolver.point("eligible.test", "10.99.0.7")
    outside.resolver.point("closed.test", "10.98.0.7")
    by_name = [{"domain": name, "ports": [TRAP_PORT]} for name in ("eligible.test", "closed.test")]
    for rules, default, opens in [
        ([], "allow", False),
        (["0.0.0.0/0"], "deny", False),
        (["8.0.0.0/6"], "deny", False),
        (["10.99.0.7", "10.98.0.7"], "deny", True),
        (["10.0.0.0/8"], "deny", True),
        (by_name, "deny", True),
    ]:
        link.allow(*rules, default=default)
        trap.clear()
        assert status_at(link, "10.98.0.7", "closed.test") == 403
        assert status_at(link, "10.99.0.7", "eligible.test") == (502 if opens else 403), rules
        assert trap == ["10.99.0.7"] * opens


def test_g26_ipv6_is_dropped_whole(api, origin):
    box = api.create(network_policy=policy("::/0", default="allow"))
    raw = socket.inet_aton(origin.address)
    targets = [
        bytes(10) + b"\xff\xff" + raw,
        bytes.fromhex("0064ff9b") + bytes(8) + raw,
        b"\x20\x02" + raw + bytes(10),
    ]
    data, source = udp(b"over IPv6"), b"\xfe\x80" + bytes(13) + b"\1"
    packets = [
        struct.pack("!IHBB", 6 << 28, len(data), 17, 64) + source + t + data for t in targets
    ]
    frames = [frame(b"\x86\xdd" + packet) for packet in packets]
    frames += [frame(ipv4(GUEST, origin.address, packet, protocol=41)) for packet in packets]
    assert delivered(box, origin, *frames) == []


def test_g27_udp_needs_a_listed_port_and_quic_is_rejected_at_once(link, origin):
    def send(data, port=CLIENT_FIRST):
        with link.connect(origin.address, port, socket.SOCK_DGRAM) as flow:
            flow.send(data)
            return flow.recv(65535) if data != b"unlisted" else None

    link.allow(origin.name)
    link.resolve(origin.name)
    send(b"unlisted")
    eventually(lambda: link.audit(kind="udp", decision="deny", host=origin.name))
    link.allow({"domain": origin.name, "ports": [443, CLIENT_FIRST]}, default="allow")
    for _ in range(100):
        with pytest.raises(ConnectionRefusedError):
            send(b"QUIC", 443)
    large = bytes(range(256)) * 20
    assert send(large) == large
    assert origin.datagrams == [large]


def test_g28_icmp_and_other_protocols_never_leave(api, outside, origin):
    box = api.create(network_policy=policy(default="allow"))
    protocols, echo = (1, 47, 132), b"\x08\0" + checksum(b"\x08\0ping") + b"ping"
    with outside.entered():
        ears = [socket.socket(socket.AF_INET, socket.SOCK_RAW, each) for each in protocols]
    frames = [frame(ipv4(GUEST, origin.address, echo, each)) for each in protocols]
    assert delivered(box, origin, *frames) == []
    for ear, protocol in zip(ears, protocols, strict=True):
        with ear, socket.socket(socket.AF_INET, socket.SOCK_RAW, protocol) as host:
            host.sendto(b"\x08\0\0\0from the host", (origin.address, 0))
            ear.settimeout(15 * PATIENCE)
            assert ear.recv(999).endswith(b"from the host")


@pytest.mark.main_path
def test_g43_sandboxes_cannot_reach_each_other(api, link, origin):
    neighbour = api.create(network_policy=policy(default="allow"))
    neighbour.start(f"cd /tmp; python3 -u -m http.server {TRAP_PORT} 2>served")
    link.allow("169.254.0.0/16", "0.0.0.0/0", default="allow")
    assert talk(link, origin) == NAMELESS
    for address in (ROUTER, "169.254.0.25", "169.254.1.21"):
        assert status_at(link, address, address) == 403
    # Their common address is, to each, its own.
    with pytest.raises(ConnectionRefusedError):
        link.connect(GUEST, TRAP_PORT)
    neighbour.sh(f"curl -s http://{GUEST}:{TRAP_PORT}/itself")
    assert neighbour.sh("grep -o 'GET [^ ]*' /tmp/served") == "GET /itself"


@pytest.mark.main_path
def test_g44_the_host_and_metadata_stay_closed_under_any_rule(server, link, origin, trap):
    trap.clear()
    link.allow("0.0.0.0/0", *CLOSED, default="allow")
    assert fetch(link, origin, "http").status == 200
    for address in CLOSED:
        if not address.startswith(("0.", "127.")):  # which a guest keeps to itself
            assert status_at(link, address, address) == 403, address
    for address, port in ((ROUTER, 15001), (ROUTER, server.port), (HOST_ADDRESS, server.port)):
        with suppress(ConnectionError), Wire(link.connect(address, port)) as wire:
            wire.send(NAMELESS)
            assert wire.rest() == b""
    assert trap == []


def test_g45_floods_are_bounded_and_spare_other_sandboxes(api, link, outside, origin, monkeypatch):
    # The mock resolver would be the first to drown.
    answer = outside.resolver.answer
    monkeypatch.setattr(
        outside.resolver,
        "answer",
        lambda wire, limit: b"" if b"flood" in wire else answer(wire, limit),
    )
    flooder = Plugged(api, network_policy=policy("*.flood.test"))
    pid, flows = gateway_pid(flooder.sandbox.id), []

    def begin_requests(count):
        for _ in range(count):
            flows.append(flooder.connect(origin.address, 80))
            flows[-1].send(b"GET / HTTP/1.1\r\nSlow: " + b"x" * 900)

    try:
        # They arrive at once, or on a slow machine the first would time out before the last came.
        os.kill(pid, signal.SIGSTOP)
        begin_requests(1024)
        os.kill(pid, signal.SIGCONT)
        eventually(lambda: len(descriptors(pid)) >= 1024)
        begin_requests(500)
        for n in range(1500):
            with flooder.connect(origin.address, 1 + n, socket.SOCK_DGRAM) as stray:
                stray.send(b"stray")
        query = b"\0\1\1\0\0\1\0\0\0\0\0\0\4%04d\5flood\4test\0\0\1\0\1"
        with flooder.connect(ROUTER, 53, socket.SOCK_DGRAM) as lookups:
            for n in range(2000):
                lookups.send(query % n)
        link.allow(origin.name)
        assert fetch(link, origin).status == 200
        assert len(descriptors(pid)) < 1024 + 64 + 20
    finally:
        for flow in flows:
            flow.close()
    flooder.allow(origin.name)
    assert fetch(flooder, origin).status == 200
    assert gateway_pid(flooder.sandbox.id) == pid
    flooder.close()


def descriptors(pid):
    return os.listdir(f"/proc/{pid}/fd")
