"""HTTP through a gateway: what must never reach an origin, and what must keep working."""

import random
import threading
import time

import grpc
import pytest
from duplex import UPGRADE, grpc_chat, grpc_echo, open_websocket, switching, websocket_echo
from egress import bearer_rule, store_secret
from harness import PATIENCE, eventually, gateway_pid, status_of
from http_ends import TIMEOUT, Cut, spawn
from origins import connect, fetch, say_hello, status_or_cut
from outside import Authority

PAIRINGS = pytest.mark.parametrize(
    ("how", "origin_speaks"),
    [("http", "http/1.1"), ("https", "http/1.1"), ("h2", "http/1.1"), ("h2", "h2")],
)
SMUGGLED = "GET /smuggled HTTP/1.1\r\nHost: smuggled.test\r\n\r\n"
GET = "GET /bad HTTP/1.1\r\n"
POST = "POST /bad HTTP/1.1\r\nHost: {0}\r\n"
CHUNKED = POST + "Transfer-Encoding: chunked\r\n\r\n"
BLOCK = random.Random(1).randbytes(1 << 16)


@pytest.fixture
def origin(link, origin):
    """Allowed, as nothing else is."""
    link.allow(origin.name)
    return origin


@pytest.fixture
def secret(link, origin):
    stored = store_secret(link.api, "swordfish", origin.name)
    yield stored
    link.api.request("DELETE", f"/v1/secrets/{stored['id']}")


def table(name, cases):
    return pytest.mark.parametrize(name, cases.values(), ids=cases)


def assert_only_controls_arrive(link, origin):
    origin.handler = say_hello
    assert fetch(link, origin, "http", "/control").status == 200
    assert {each.target for each in origin.requests if each.complete} == {"/control"}
    assert b"smuggled" not in origin.raw


def assert_bad_request(link, origin, text, statuses=(400,)):
    """First on a connection, and after a proper request."""
    for how in ("https", "http"):
        with connect(link, origin, how) as client:
            if how == "http":
                assert client.get("/control").status == 200
            reply = client.ask(text.format(origin.name) + SMUGGLED)
            assert reply.status in statuses
            assert reply["x-airlock-error"]
            assert client.rest() == b""
    assert_only_controls_arrive(link, origin)


@PAIRINGS
def test_g14_routing_fields_are_removed(link, origin, how):
    routing = {"fastly-host": "smuggled.test", "x-forwarded-host": "smuggled.test"}
    with connect(link, origin, how) as client:
        stream = client.open("/", {"Fastly-Host": "smuggled.test", **routing, "x-kept": "1"})
        stream.write(b"body")
        stream.end({**routing, "x-checksum": "2"})
        assert stream.finish().status == 200
    [request] = origin.requests
    assert "smuggled" not in repr(request)
    assert (request["x-kept"], request.body) == ("1", b"body")
    assert request.trailers == ([("x-checksum", "2")] if request.version == "h2" else [])


@pytest.mark.parametrize("how", ["http", "https"])
def test_g15_an_absolute_target_cannot_name_another_host(link, origin, how):
    name, other = origin.name, origin.alias(f"smuggled.{origin.name}")
    for authority, host in [
        (other, name),
        (name, other),
        (f"{name}@{other}", name),
        (f"{name}:8080", name),
    ]:
        with connect(link, origin, how) as client:
            assert client.get(f"{how}://{authority}/", host=host).status in (200, 400, 403)
    assert fetch(link, origin, how, f"{how}://{name}/control?a=b").status == 200
    assert origin.targets[-1] == "/control?a=b"
    assert {each.host for each in origin.requests} == {name}
    assert b"smuggled" not in origin.raw
    assert b"8080" not in origin.raw


@table(
    "text",
    {
        "missing": GET + "\r\n",
        "empty": GET + "Host:\r\n\r\n",
        "doubled": GET + "Host: {0}\r\nHost: {0}\r\n\r\n",
        "two": GET + "Host: {0}\r\nhost: smuggled.test\r\n\r\n",
        "list": GET + "Host: {0}, smuggled.test\r\n\r\n",
        "userinfo": GET + "Host: smuggled.test@{0}\r\n\r\n",
        "userinfo as port": GET + "Host: {0}:80@smuggled.test\r\n\r\n",
        "signed port": GET + "Host: {0}:+80\r\n\r\n",
        "port that wraps": GET + "Host: {0}:65616\r\n\r\n",
        "two ports": GET + "Host: {0}:80:80\r\n\r\n",
    },
)
def test_g16_a_bad_host_is_refused(link, origin, text):
    assert_bad_request(link, origin, text)


@pytest.mark.parametrize("how", ["http", "https", "h2"])
def test_g17_connect_never_passes(link, origin, decoy, how):
    for inner in (f"{decoy.name}:443", f"{origin.name}:443", f"{origin.name}:80"):
        with connect(link, origin, how) as client:
            if how == "h2":
                stream = client.start([(":method", "CONNECT"), (":authority", inner)], False)
            else:
                stream = client.open(inner, method="CONNECT", end=True)
            assert status_or_cut(stream) in (400, 403, 405, 501, "cut")
    assert_only_controls_arrive(link, origin)
    assert (origin.targets, decoy.connections) == (["/control"], [])


@table(
    "text",
    {
        "length and chunks": POST + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n",
        "unequal lengths": POST + "Content-Length: 0\r\nContent-Length: 5\r\n\r\n",
        "list of lengths": POST + "Content-Length: 0, 5\r\n\r\n",
        "signed length": POST + "Content-Length: +5\r\n\r\n",
        "length that wraps": POST + f"Content-Length: {2**64}\r\n\r\n",
        "unknown coding": POST + "Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
        "identity": POST + "Transfer-Encoding: identity\r\n\r\n",
        "two codings": POST + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "chunked twice": POST + "Transfer-Encoding: chunked\r\n" * 2 + "\r\n0\r\n\r\n",
        "chunks in 1.0": CHUNKED.replace("1.1", "1.0") + "0\r\n\r\n",
        "chunk size": CHUNKED + "0x1\r\na\r\n0\r\n\r\n",
        "chunk size that wraps": CHUNKED + f"{2**64:x}\r\n\r\n",
        "chunk too long": CHUNKED + "1\r\nabc\r\n0\r\n\r\n",
        "bare LF in a chunk": CHUNKED + "1\na\r\n0\r\n\r\n",
        "bare LF in an extension": CHUNKED + "1;a\nb\r\na\r\n0\r\n\r\n",
        "empty extension": CHUNKED + "1;\r\na\r\n0\r\n\r\n",
        "blank after an extension": CHUNKED + "1;a=b \r\na\r\n0\r\n\r\n",
        "request as trailers": CHUNKED + "0\r\n",
        "length in trailers": CHUNKED + "0\r\nContent-Length: 5\r\n\r\n",
        "bare LF": POST + "A: b\nC: d\r\n\r\n",
        "bare CR": POST + "A: b\rC: d\r\n\r\n",
        "NUL": POST + "A: b\0\r\n\r\n",
        "folded": POST + "A: b\r\n c\r\n\r\n",
        "space before colon": POST + "Content-Length : 5\r\n\r\n",
    },
)
def test_g18_ambiguous_framing_is_refused(link, origin, text):
    assert_bad_request(link, origin, text)


@table("fields", {"count": "A: b\r\n" * 129, "size": f"A: {'b' * 33000}\r\n"})
def test_a_head_over_the_limits_is_refused(link, origin, fields):
    assert_bad_request(link, origin, POST + fields + "\r\n", (400, 431))


@table(
    "change",
    {
        "CRLF in a value": {"a": "b\r\nsmuggled: 1"},
        "LF in a value": {"a": "b\nsmuggled: 1"},
        "CR in a value": {"a": "b\rsmuggled: 1"},
        "NUL in a value": {"a": "b\0smuggled"},
        "CRLF in a name": {"a: b\r\nsmuggled": "1"},
        "CRLF in the path": {":path": "/ HTTP/1.1\r\nsmuggled: 1"},
        "space in the path": {":path": "/ smuggled"},
        "space in the method": {":method": "GET /smuggled"},
        "chunked": {"transfer-encoding": "chunked"},
        "body too long": {"content-length": "1"},
        "body too short": {"content-length": "5"},
    },
)
def test_g19_a_malformed_stream_is_reset(link, origin, change):
    proper = {":method": "POST", ":scheme": "https", ":authority": origin.name, ":path": "/bad"}
    with connect(link, origin, "h2") as client:
        stream = client.start(list({**proper, **change}.items()), False)
        stream.write(b"body")
        stream.end()
        assert status_or_cut(stream) == "cut"
    assert_only_controls_arrive(link, origin)


@pytest.mark.parametrize(
    "named",
    [
        "Host",
        "keep-alive, AUTHORIZATION",
        "content-length",
        "Transfer-Encoding",
        "Sec-WebSocket-Key",
    ],
)
def test_g20_connection_cannot_name_a_vital_field(link, origin, named):
    assert_bad_request(link, origin, POST + f"Connection: {named}\r\n\r\n")


def test_hop_by_hop_fields_are_removed(link, origin):
    fields = {"connection": "x-hop", "x-hop": "1", "keep-alive": "timeout=5", "x-kept": "2"}
    assert fetch(link, origin, fields=fields).status == 200
    [request] = origin.requests
    assert (request["x-hop"], request["keep-alive"], request["x-kept"]) == (None, None, "2")


@pytest.mark.parametrize("how", ["https", "h2"])
@pytest.mark.parametrize("fault", ["untrusted", "expired", "another name", "only the address"])
def test_g33_an_origin_that_is_not_verified_gets_nothing(
    link, outside, origin, secret, tmp_path, fault, how
):
    link.allow(origin.name, rules=[bearer_rule(origin.name, secret)])
    authority = Authority(tmp_path, "origins") if fault == "untrusted" else outside.authority
    name = {"another name": "other.test", "only the address": origin.address}.get(fault)
    origin.context = authority.context(name or origin.name, days=-1 if fault == "expired" else 1)
    reply = fetch(link, origin, how)
    assert (reply.status, origin.raw, set(origin.connections)) == (502, b"", {443})
    assert reply["x-airlock-error"]
    origin.context = None
    assert fetch(link, origin, how).status == 200
    assert [each["authorization"] for each in origin.requests] == ["Bearer swordfish"]


@pytest.mark.parametrize("how", ["http", "https", "h2"])
def test_an_unreachable_origin_gives_502(link, origin, how):
    link.allow({"domain": origin.name, "ports": [81]}, f"*.{origin.name}")
    for options in ({"port": 81}, {"name": f"unknown.{origin.name}"}):
        reply = fetch(link, origin, how, **options)
        assert (reply.status, bool(reply["x-airlock-error"])) == (502, True)


@pytest.mark.parametrize("allowed", [False, True])
def test_g35_a_redirect_is_returned_and_judged_afresh(link, origin, decoy, secret, allowed):
    link.allow(origin.name, *[decoy.name] * allowed, rules=[bearer_rule(origin.name, secret)])
    origin.answer(fields={"location": f"https://{decoy.name}/"}, status=307)
    reply = fetch(link, origin)
    assert (reply.status, reply["location"]) == (307, f"https://{decoy.name}/")
    assert (origin.requests[0]["authorization"], decoy.connections) == ("Bearer swordfish", [])
    assert fetch(link, decoy).status == (200 if allowed else 403)
    assert [each["authorization"] for each in decoy.requests] == [None] * allowed


@pytest.mark.parametrize("how", ["http", "https"])
def test_g39_an_upgrade_is_checked_as_a_request(link, origin, how):
    with connect(link, origin, how) as client:
        assert client.get("/", UPGRADE, host=origin.alias(f"other.{origin.name}")).status == 403
    with connect(link, origin, how) as client:
        far = open_websocket(client, origin)
        for sender, receiver in [(far, client), (client, far)]:
            sender.send_frame(b"hello")
            assert receiver.take_message() == b"hello"
    assert origin.targets == ["/socket"]


@pytest.mark.parametrize("early", [False, True], ids=["after the reply", "with the request"])
def test_g39_a_declined_upgrade_opens_no_relay(link, origin, early):
    fields = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
    with connect(link, origin) as client:
        upgrade = f"GET /control HTTP/1.1\r\nHost: {origin.name}\r\n{fields}\r\n"
        assert client.ask(upgrade + SMUGGLED * early).status in (200, 400)
        client.send(SMUGGLED * (not early))
        assert client.some()[:12] in (b"HTTP/1.1 403", b"")
    assert_only_controls_arrive(link, origin)


@table(
    "case",
    {
        "wrong key": (UPGRADE, {"sec-websocket-accept": "A" * 27 + "="}),
        "another protocol": (UPGRADE, {"upgrade": "h2c"}),
        "not asked for": ({}, {}),
    },
)
def test_g39_an_invalid_101_opens_no_relay(link, origin, case):
    origin.hold()
    with connect(link, origin) as client:
        near = client.open("/", case[0], "GET", end=True)
        far = origin.next_stream()
        far.begin({**switching(UPGRADE), **case[1]}, 101)
        assert near.finish().status == 502
        client.send(SMUGGLED)
        assert far.wire.rest() == b""
    assert_only_controls_arrive(link, origin)


@pytest.mark.parametrize("protocol", ["TLS/1.2", "SPDY/3.1"])
def test_g39_other_upgrades_are_refused(link, origin, protocol):
    reply = fetch(link, origin, fields={**UPGRADE, "upgrade": protocol})
    assert reply.status in (400, 403, 501)
    assert_only_controls_arrive(link, origin)


def test_an_offer_of_h2c_is_ignored(link, origin):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": ""}
    assert fetch(link, origin, "http", fields=offer).body == b"hello"
    [request] = origin.requests
    assert (request["upgrade"], request["http2-settings"]) == (None, None)


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("how", "origin_speaks", "version"),
    [
        ("http", "http/1.1", "http/1.1"),
        ("h2c", "h2", "h2"),
        ("https", "http/1.1", "http/1.1"),
        ("https", "h2", None),
        ("h2", "http/1.1", "http/1.1"),
        ("h2", "h2", "h2"),
    ],
)
def test_requests_pass_unchanged_on_kept_connections(link, origin, how, version):
    origin.answer(BLOCK * 3, [("set-cookie", "a=1"), ("set-cookie", "b=2")], 201)
    target, bodies = "/a%2fb/../c?d=%20&e", [b"", b"small", BLOCK * 5]
    with connect(link, origin, how) as client:
        for body in bodies:
            reply = client.post(target, body, {"x-mine": "a,  b"})
            assert (reply.status, reply.all("set-cookie")) == (201, ["a=1", "b=2"])
            assert reply.body == BLOCK * 3
    assert [each.body for each in origin.requests] == bodies
    for each in origin.requests:
        assert (each.host, each.target, each["x-mine"]) == (origin.name, target, "a,  b")
        assert version in (None, each.version)
    assert len(origin.connections) == 1


def test_http1_is_understood_after_h2_was_negotiated(link, origin):
    assert fetch(link, origin, context=link.tls_context(["h2", "http/1.1"])).body == b"hello"
    assert origin.targets == ["/"]


@pytest.mark.parametrize("how", ["http", "https"])
def test_pipelined_requests_are_answered_in_order(link, origin, how):
    origin.handler = lambda stream: stream.respond(stream.finish().body)
    bodies = [f"body {n}" for n in range(20)]
    head = f"PUT / HTTP/1.1\r\nHost: {origin.name}\r\nContent-Length: "
    with connect(link, origin, how) as client:
        client.send("".join(f"{head}{len(body)}\r\n\r\n{body}" for body in bodies))
        assert [client.reply().body.decode() for _ in bodies] == bodies
    assert [each.body.decode() for each in origin.requests] == bodies


@PAIRINGS
def test_a_client_that_expects_100_gets_it(link, origin, how):
    origin.hold()
    with connect(link, origin, how) as client:
        near = client.open("/", {"expect": "100-continue", "content-length": "4"})
        far = origin.next_stream()
        if far.head()["expect"]:
            far.begin(status=100)
        assert near.next_head().status == 100
        near.write(b"body")
        near.end()
        far.respond(far.finish().body)
        assert near.finish().body == b"body"


@PAIRINGS
def test_an_origin_may_answer_before_the_body_is_sent(link, origin, how):
    origin.handler = lambda stream: stream.respond(b"too large", status=413)
    with connect(link, origin, how) as client:
        stream = client.open("/", {"content-length": "1000000"})
        stream.write(b"the start")
        assert (stream.finish().status, stream.message.body) == (413, b"too large")


@PAIRINGS
def test_replies_without_a_body(link, origin, how):
    origin.hold()
    with connect(link, origin, how) as client:
        for method, status, length in [("HEAD", 200, "5"), ("GET", 204, None), ("GET", 304, None)]:
            near = client.open(method=method, end=True)
            far = origin.next_stream()
            far.finish()
            far.begin({"content-length": length} if length else {}, status, end=True)
            reply = near.finish()
            assert (reply.status, reply["content-length"], reply.body) == (status, length, b"")
        origin.handler = say_hello
        assert client.get().body == b"hello"


@pytest.mark.parametrize("how", ["http", "https", "h2"])
def test_a_reply_may_end_with_its_connection(link, origin, how):
    origin.handler = lambda far: (far.wire.send(b"HTTP/1.0 200 OK\r\n\r\n" + BLOCK), far.abort())
    assert fetch(link, origin, how).body == BLOCK


def test_an_http10_client_gets_no_chunks(link, origin):
    origin.handler = lambda far: (far.finish(), far.begin(), far.write(b"hello"), far.end())
    with connect(link, origin, "http") as client:
        reply = client.ask(f"GET / HTTP/1.0\r\nHost: {origin.name}\r\n\r\n")
    assert (reply["transfer-encoding"], reply.body) == (None, b"hello")


@PAIRINGS
@pytest.mark.parametrize("quitter", ["guest", "origin"])
def test_a_body_cut_short_does_not_look_complete(link, origin, how, quitter):
    origin.hold()
    with connect(link, origin, how) as client:
        near = client.open(end=quitter == "origin")
        sender, receiver = near, origin.next_stream()
        if quitter == "origin":
            sender, receiver = receiver, sender
            sender.begin()
        sender.write(b"half")
        assert receiver.take(4) == b"half"
        sender.abort()
        with pytest.raises(Cut):
            receiver.finish()


def test_cookies_from_h2_are_joined_for_http1(link, origin):
    assert fetch(link, origin, "h2", fields=[("cookie", "a=1"), ("cookie", "b=2")]).status == 200
    assert origin.requests[0].all("cookie") == ["a=1; b=2"]


@PAIRINGS
def test_an_origin_may_close_an_idle_connection(link, origin, how):
    origin.hold()
    with connect(link, origin, how) as client:
        near = client.open("/first", method="GET", end=True)
        say_hello(far := origin.next_stream())
        assert near.finish().status == 200
        far.connection.close() if far.message.version == "h2" else far.abort()
        origin.handler = say_hello
        link.lookup(origin.name)  # by when the gateway has seen the close
        assert client.post("/second", b"body").status == 200
    assert (origin.targets, len(origin.connections)) == (["/first", "/second"], 2)


@PAIRINGS
def test_bodies_stream_both_ways_event_by_event(link, origin, how):
    origin.hold()
    with connect(link, origin, how) as client:
        near = client.open()
        near.write(b"!")
        far = origin.next_stream()
        far.begin({"content-type": "text/event-stream"})
        assert (far.take(1), near.head().status) == (b"!", 200)
        for n in range(5):
            for sender, receiver in [(near, far), (far, near)]:
                sender.write(event := b"data: %d\n\n" % n)
                assert receiver.take(len(event)) == event
        near.end()
        request = far.finish()
        far.end({"x-checksum": "1"})
        trailers = near.finish().trailers
    assert trailers == ([("x-checksum", "1")] if request.version == "h2" else [])


class Flood:
    """Writes until the stream takes no more, and then waits to be drained."""

    MOST = 2048

    def __init__(self, stream):
        self.blocks, self.enough = 0, threading.Event()
        spawn(self._write, stream)
        eventually(self._stalled)
        assert self.blocks < self.MOST, "nothing pushed back"

    def _write(self, stream):
        while self.blocks < self.MOST and not self.enough.is_set():
            stream.write(BLOCK)
            self.blocks += 1
        stream.end()

    def _stalled(self):
        before = self.blocks
        time.sleep(0.2 * PATIENCE)
        return self.blocks == before

    def assert_arrives(self, stream):
        self.enough.set()
        body = stream.finish().body
        assert body.count(BLOCK) == len(body) / len(BLOCK) == self.blocks > 0


def ends(client, origin, direction):
    """The writer and the reader of a new stream's body."""
    near = client.open(end=direction == "down")
    if direction == "up":
        return near, origin.next_stream()
    far = origin.next_stream()
    far.finish()
    far.begin()
    return far, near


@PAIRINGS
@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_stalled_reader_stalls_the_writer_in_flat_memory(link, origin, how, direction):
    def resident_mib():
        return int(status_of(gateway_pid(link.sandbox.id))["RssAnon"][0]) / 1024

    origin.hold()
    with connect(link, origin, how) as client:
        writer, reader = ends(client, origin, direction)
        before = resident_mib()
        flood = Flood(writer)
        assert resident_mib() - before < 8
        flood.assert_arrives(reader)


@pytest.mark.parametrize("origin_speaks", ["http/1.1", "h2"])
@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_stalled_stream_does_not_block_another(link, origin, direction):
    origin.hold()
    with connect(link, origin, "h2") as client:
        writer, reader = ends(client, origin, direction)
        flood = Flood(writer)
        origin.handler = lambda stream: stream.respond(bytes(stream.finish().body))
        assert client.post("/other", BLOCK * 8).body == BLOCK * 8
        flood.assert_arrives(reader)


@pytest.mark.parametrize("origin_speaks", ["http/1.1", "h2"])
def test_streams_run_side_by_side(link, origin):
    origin.hold()
    with connect(link, origin, "h2") as client:
        streams = {f"/{n}": client.open(f"/{n}", method="GET", end=True) for n in range(20)}
        for far in reversed([origin.next_stream() for _ in streams]):
            far.respond(far.finish().target.encode())
        assert [near.finish().body.decode() for near in streams.values()] == list(streams)


@pytest.mark.main_path
def test_grpc(link, outside, tmp_path_factory):
    link.allow("grpc.test")
    with grpc_echo(link, outside, "grpc.test", tmp_path_factory.mktemp("grpc")) as (channel, calls):
        once = channel.unary_unary("/Echo/Once")
        assert once(BLOCK * 20, TIMEOUT, [("x-mine", "1")]) == BLOCK * 20
        assert grpc_chat(channel, [b"one", BLOCK, b"three"]) == [b"one", BLOCK, b"three"]
        with pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary("/Echo/Fail")(b"no luck", TIMEOUT)
    assert (caught.value.code(), caught.value.details()) == (grpc.StatusCode.NOT_FOUND, "no luck")
    assert ("detail", "no luck") in caught.value.trailing_metadata()
    assert (len(calls), calls[0]["x-mine"]) == (5, "1")


@pytest.mark.main_path
@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_websocket(link, outside, scheme):
    link.allow(f"{scheme}.test")
    with websocket_echo(link, outside, f"{scheme}.test", scheme == "wss") as (peer, requests):
        for message in ("text", b"", BLOCK * 4):
            peer.send(message)
            assert peer.recv(TIMEOUT) == message
        assert peer.ping().wait(TIMEOUT)
    assert (peer.close_code, [each.path for each in requests]) == (1000, ["/socket"])


def test_a_target_may_hold_raw_utf8(link, origin):
    target = "/?q=é".encode().decode("latin-1")
    assert (fetch(link, origin, target=target).status, origin.targets) == (200, [target])


def test_a_refused_stream_is_refused_to_the_guest_and_blanks_are_trimmed(link, origin):
    origin.alpn = "h2"
    origin.hold()
    with connect(link, origin, "h2") as client:
        near, far = client.open(), origin.next_stream()
        with far.connection.sending() as peer:
            peer.reset_stream(far.number, 7)
        assert status_or_cut(near) == "cut"
        assert client.raw.endswith(near.number.to_bytes(4) + (7).to_bytes(4))
        origin.answer(fields={"x-padded": "value "})
        assert client.get()["x-padded"] == "value"
