"""Secrets: which requests get them, and that none comes back."""

import gzip
import time
import zlib

import grpc
import pytest
from client_hellos import sized
from duplex import grpc_chat, grpc_echo, open_websocket, websocket_echo
from egress import bearer_rule, placeholder_rule, policy, store_secret
from harness import eventually
from http_ends import TIMEOUT, Cut, frame
from origins import connect, fetch, received, status_or_cut, trusting
from registries import basic

# It overlaps itself, which a search that never backs up gets wrong.
VALUE = "sk-sk-live-0123456789"
SECRET, STARS, BEARER = VALUE.encode(), b"*" * len(VALUE), f"Bearer {VALUE}"
PAIRINGS = pytest.mark.parametrize(
    ("how", "origin_speaks"), [("https", "http/1.1"), ("h2", "http/1.1"), ("h2", "h2")]
)


@pytest.fixture
def store(server, origin):
    stored = []

    def store(value=VALUE, hosts=(origin.name,), **more):
        stored.append(store_secret(server.api, value, *hosts, **more))
        return stored[-1]

    yield store
    for secret in stored:
        server.api.request("DELETE", f"/v1/secrets/{secret['id']}")


@pytest.fixture
def injected(link, origin, store):
    """The secret that every request to the origin gets."""
    secret = store()
    link.allow(origin.name, rules=[bearer_rule(origin.name, secret)])
    return secret


@pytest.fixture(scope="module")
def placeholder(server):
    """It depends only on the variable's name, so any sandbox can tell it."""
    secret = store_secret(server.api, VALUE, "placeholder.test")
    rules = [placeholder_rule("placeholder.test", secret)]
    sandbox = server.api.create(network_policy=policy(rules=rules))
    text = sandbox.sh("printenv TOKEN")
    sandbox.delete()
    server.api.request("DELETE", f"/v1/secrets/{secret['id']}")
    assert VALUE not in text
    return text


def binding_rule(host, *bindings, rule_id="bindings"):
    key = "wildcard_host" if host.startswith("*") else "exact_host"
    return {"rule_id": rule_id, "destination": {key: host}, "credential_header_bindings": bindings}


def binding(secret, header="authorization", **more):
    return {"header_name": header, "secret": secret["name"], **more}


def rotate(link, secret, **body):
    return link.api.post(f"/v1/secrets/{secret['id']}:rotate", json=body)


@pytest.mark.main_path
@PAIRINGS
def test_g34_injection_replaces_the_guests_copies(link, origin, injected, how):
    copies = [("Authorization", "mine"), ("x-kept", "1"), ("AUTHORIZATION", "mine too")]
    with connect(link, origin, how) as client:
        assert client.get().status == client.post("/", b"body", copies).status == 200
    assert [each.all("authorization") for each in origin.requests] == [[BEARER]] * 2
    assert received(origin, "x-kept") == [None, "1"]


def test_g34_host_port_method_and_tls_must_all_match(link, origin, store):
    below = origin.alias(f"x.{origin.name}")
    rule = bearer_rule(origin.name, store(hosts=[origin.name, below]), port=443)
    rule["supported_http_methods"] = ["GET", "PUT"]
    link.allow({"domain": origin.name, "ports": [80, 443, 8443]}, below, rules=[rule])
    misses = [{"how": "http"}, {"name": below}, {"port": 8443}, {"method": "DELETE"}]
    for options in [*misses, {"method": "PUT"}, {"method": "GET"}]:
        assert fetch(link, origin, **options).status == 200, options
    assert received(origin) == [None] * len(misses) + [BEARER] * 2


@pytest.mark.parametrize("how", ["http", "h2c"])
def test_g34_plain_http_gets_no_secret_whatever_it_claims(link, origin, injected, how):
    with connect(link, origin, how, port=443) as client:
        client.scheme = "https"
        status_or_cut(client.open(f"https://{origin.name}/" if how == "http" else "/", end=True))
    assert fetch(link, origin, how, "/plain").status == fetch(link, origin).status == 200
    assert received(origin) == [None, BEARER]


def test_g34_a_rule_for_a_plain_port_injects_nothing(link, origin, store):
    secret = store()
    rules = [
        {**bearer_rule(origin.name, secret, port=port), "rule_id": f"port-{port}"}
        for port in (8080, 443)
    ]
    link.allow({"domain": origin.name, "ports": [443, 8080]}, rules=rules)
    assert fetch(link, origin, "http", port=8080).status == fetch(link, origin).status == 200
    assert received(origin) == [None, BEARER]


@pytest.mark.parametrize("how", ["https", "h2"])
def test_g34_a_prefix_matches_whole_unambiguous_segments(link, origin, store, how):
    link.allow(origin.name, rules=[bearer_rule(origin.name, store(), path_prefix="/orders")])
    below = ["", "1", "a%20b", "a.b/..c", "@scope%2fname", "1?next=//../%2e"]
    ambiguous = ["../admin", "..", "./1", "..;/admin", "/1", "a\\b", "%2e%2e/admin", "%2E", "a%2fb"]
    ambiguous += ["a%5cb", "%252e", "a%3bb", "%00", "%0a", "%7f", "%c0%ae", "@x%2f..%2f..%2fadmin"]
    wanted = {
        **dict.fromkeys(["/orders", "/orders?a=b", *(f"/orders/{x}" for x in below)], BEARER),
        **dict.fromkeys(["/", "/ordersx", "/Orders", "/x/orders", "//orders", "/x?/orders"]),
        **dict.fromkeys(f"/orders/{x}" for x in ambiguous),
    }
    with connect(link, origin, how) as client:
        for target in wanted:
            assert client.get(target).status == 200, target
    assert dict(zip(origin.targets, received(origin), strict=True)) == wanted


def test_g34_a_rule_grants_no_access_and_skips_exempt_flows(link, outside, origin, store):
    rules = [bearer_rule(origin.name, store())]
    link.allow(rules=rules)
    assert (fetch(link, origin).status, origin.connections) == (403, [])
    link.allow(origin.name, exempt=[origin.name], rules=rules)
    assert fetch(link, origin, context=trusting(outside)).status == 200
    link.allow(origin.name, rules=rules)
    assert fetch(link, origin).status == 200
    assert received(origin) == [None, BEARER]


def test_g34_a_secret_goes_only_to_a_server_verified_for_its_host(link, origin, decoy, store):
    link.allow(origin.name, decoy.address, rules=[bearer_rule(origin.name, store())])
    decoy.context = decoy.outside.authority.context(decoy.address, decoy.name)
    for name in (decoy.address, decoy.name, origin.name):
        with connect(link, decoy, name=name) as client:
            client.get(host=origin.name)
    assert SECRET not in decoy.raw
    assert received(origin)[-1] == BEARER


def test_a_binding_sets_a_value_a_template_or_basic_credentials(link, origin, store):
    secret, longest = store(), store("x" * 16384)
    bindings = [
        binding(secret, "X-Api-Key"),
        binding(secret, "x-signed", value_template="v=1; key=${secret}; $end"),
        binding(secret, basic_username="git"),
        binding(longest, "x-long"),
    ]
    link.allow(origin.name, rules=[binding_rule(origin.name, *bindings)])
    assert fetch(link, origin).status == 200
    assert received(origin, "x-api-key") == [VALUE]
    assert received(origin, "x-signed") == [f"v=1; key={VALUE}; $end"]
    assert received(origin) == [basic("git", VALUE)]
    assert received(origin, "x-long") == ["x" * 16384]


def test_a_templates_plain_credential_is_hidden_and_kept_when_sent_back(api):
    plain = {"header_name": "X-Api-Key", "value": "the-templates-key"}
    wanted, path = policy(rules=[binding_rule("a.test", plain)]), "/v1/templates/with-plain-key"
    made = api.post("/v1/templates", json={"name": "with-plain-key", "network_policy": wanted})
    assert (made.status_code, plain["value"] in made.text) == (201, False)
    shown = api.get(path).json()["network_policy"]
    assert api.request("PATCH", path, json={"network_policy": shown}).status_code == 200
    shown["network_credential_rules"][0]["destination"] = {"exact_host": "b.test"}
    assert api.request("PATCH", path, json={"network_policy": shown}).status_code == 400
    assert api.request("DELETE", path).is_success


def test_the_first_matching_rule_wins(link, origin, store):
    wildcard = f"*.{origin.name}"
    names = [origin.alias(f"{label}.{origin.name}") for label in "ab"]
    rules = [
        binding_rule(host, binding(store(value, [wildcard])), rule_id=value)
        for host, value in [(names[0], "first"), (wildcard, "second"), (names[1], "third")]
    ]
    link.allow(wildcard, origin.name, rules=rules)
    for name in [*names, origin.name]:
        assert fetch(link, origin, name=name).status == 200
    assert [each.all("authorization") for each in origin.requests] == [["first"], ["second"], []]


@pytest.mark.main_path
@PAIRINGS
def test_a_placeholder_is_swapped_only_in_headers(link, origin, store, placeholder, how):
    def fields(token):
        return {
            "authorization": basic("git", token),
            "x-api-key": token,
            "x-twice": f"a={token}; b={token}",
        }

    link.allow(origin.name, rules=[placeholder_rule(origin.name, store())])
    with connect(link, origin, how) as client:
        reply = client.post(f"/?key={placeholder}", placeholder.encode(), fields(placeholder))
        assert reply.status == 200
        assert client.get("/", {"authorization": basic(placeholder, "")}).status == 200
        assert client.get("/", {"authorization": basic("my", "own")}).status == 200
    first = origin.requests[0]
    assert {name: first[name] for name in fields("")} == fields(VALUE)
    assert (first.target, first.body) == (f"/?key={placeholder}", placeholder.encode())
    assert received(origin)[1:] == [basic(VALUE, ""), basic("my", "own")]


def test_g34_a_placeholder_stays_as_it_is_elsewhere(link, origin, decoy, store, placeholder):
    link.allow(origin.name, decoy.name, rules=[placeholder_rule(origin.name, store())])
    for each, how in [(decoy, "https"), (origin, "http"), (origin, "https")]:
        assert fetch(link, each, how, fields={"authorization": placeholder}).status == 200
    assert (received(decoy), received(origin)) == ([placeholder], [placeholder, VALUE])


@pytest.mark.main_path
@PAIRINGS
def test_g36_an_echo_is_masked(link, origin, injected, how):
    origin.answer(b"sk-" + SECRET * 2 + b" sk-sk-li", {"x-echo": f"<{BEARER}>"})
    reply = fetch(link, origin, how)
    assert received(origin) == [BEARER]
    assert reply["x-echo"] == f"<Bearer {STARS.decode()}>"
    assert reply.body == b"sk-" + STARS * 2 + b" sk-sk-li"


@pytest.mark.parametrize("how", ["https", "h2"])
@pytest.mark.parametrize(
    "head",
    [
        f"HTTP/1.1 401 {VALUE}\r\n",
        f"HTTP/1.1 200 OK\r\n{VALUE}: 1\r\n",
        f"HTTP/1.1 103 Early Hints\r\nLink: {VALUE}\r\n\r\nHTTP/1.1 200 OK\r\n",
        f"HTTP/1.1 200 OK\r\nContent-Encoding: {VALUE}\r\n",
    ],
    ids=["reason", "field name", "interim reply", "coding"],
)
def test_g36_no_part_of_a_head_shows_the_secret(link, origin, injected, head, how):
    origin.handler = lambda far: far.wire.send(f"{head}Content-Length: 2\r\n\r\nok")
    with connect(link, origin, how) as client:
        stream = client.open(method="GET", end=True)
        while (message := stream.next_head()).status < 200:
            assert VALUE not in repr(message)
        stream.message = message
        assert VALUE not in repr(stream.finish())
    assert SECRET not in client.raw
    assert received(origin) == [BEARER]


@pytest.mark.parametrize("by", ["binding", "placeholder"])
def test_g36_basic_credentials_are_masked_as_sent(link, origin, store, placeholder, by):
    secret = store()
    rule = binding_rule(origin.name, binding(secret, basic_username="git"))
    link.allow(
        origin.name, rules=[rule if by == "binding" else placeholder_rule(origin.name, secret)]
    )
    encoded = basic("git", VALUE).split()[1].encode()
    origin.answer(encoded + b" " + SECRET)
    reply = fetch(link, origin, fields={"authorization": basic("git", placeholder)})
    assert received(origin) == [basic("git", VALUE)]
    shown, plain = reply.body.split()
    assert (len(shown), plain) == (len(encoded), STARS)
    assert shown.count(b"*") >= len(SECRET) * 4 // 3 - 1


@PAIRINGS
@pytest.mark.parametrize("framing", ["open-ended", "counted"])
def test_g36_a_secret_split_at_any_byte_is_masked(link, origin, injected, how, framing):
    splits = range(1, len(SECRET))
    length = {"content-length": str(len(splits) * (len(SECRET) + 3))}
    origin.hold()
    with connect(link, origin, how) as client:
        near = client.open(method="GET", end=True)
        far = origin.next_stream()
        far.begin(length if framing == "counted" else {})
        for at in splits:
            far.write(b"<\n" + SECRET[:at])
            assert near.take(2) == b"<\n"  # so the gateway has had the first part on its own
            far.write(SECRET[at:] + b"\n")
            assert near.take(len(SECRET) + 1) == STARS + b"\n"
        far.end()
        assert len(near.finish().body) == near.taken
    assert received(origin) == [BEARER]


def test_g36_a_stream_that_pauses_tells_no_right_guess_from_a_wrong_one(link, origin, injected):
    guesses, streams = [SECRET[:4], b"sk-x", b"{ }!"], []
    origin.hold()
    with connect(link, origin, "h2") as client:
        for guess in guesses:
            near = client.open(method="GET", end=True)
            far = origin.next_stream()
            far.begin()
            far.write(b"you say:\n" + guess)
            assert near.take(9) == b"you say:\n"
            streams.append((near, far))
        time.sleep(0.6)  # nothing more may come, so there is nothing to wait for
        assert [list(near.data) for near, _ in streams] == [[]] * 3
        assert [len(near.message.body) for near, _ in streams] == [9] * 3
        for _, far in streams:
            far.end()
        assert [near.finish().body[9:] for near, _ in streams] == guesses


@pytest.mark.parametrize(
    ("kind", "wrap"),
    [
        ("text/event-stream", lambda text: b"data: " + text + b"\n\n"),
        ("application/x-ndjson", lambda text: b'{"text": "' + text + b'"}\n'),
        ("application/connect+json", lambda text: b"\0" + sized(4, text)),
        ("application/grpc-web+proto", lambda text: b"\x80" + sized(4, text)),
        ("application/vnd.amazon.eventstream", lambda text: (len(text) + 4).to_bytes(4) + text),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_g36_events_arrive_one_by_one(link, origin, injected, kind, wrap):
    origin.hold()
    with connect(link, origin) as client:
        near = client.open(method="GET", end=True)
        far = origin.next_stream()
        far.begin({"content-type": kind})
        for text in (b"ends with s", SECRET[:-1], SECRET):
            far.write(wrap(text))
            assert near.take(len(wrap(text))) == wrap(text.replace(SECRET, STARS))
        far.end()


@pytest.mark.parametrize("inside", [1, len(SECRET) - 1])
def test_g36_a_message_cannot_be_made_to_end_inside_a_secret(link, origin, injected, inside):
    body = b"\0" + sized(4, b"\n" + SECRET[:inside]) + SECRET[inside:]
    origin.hold()
    with connect(link, origin) as client:
        near = client.open(method="GET", end=True)
        far = origin.next_stream()
        far.begin({"content-type": "application/grpc"})
        far.write(body[:6])
        assert near.take(6) == body[:6]
        far.write(body[6:])
        far.end()
        with pytest.raises(Cut):
            near.finish()
    assert near.message.body == body[:6]


def test_g36_a_secret_in_place_of_a_messages_length_is_masked(link, origin, injected):
    origin.answer(b"\0" + SECRET, {"content-type": "application/grpc"})
    assert fetch(link, origin).body == b"\0" + STARS


@PAIRINGS
def test_g36_gzip_is_not_asked_for_and_is_unpacked_to_mask_a_secret(link, origin, injected, how):
    filler = bytes(1 << 20)
    members = gzip.compress(filler + SECRET[:9]) + gzip.compress(SECRET[9:])
    origin.answer(members, {"content-encoding": "gzip"})
    reply = fetch(link, origin, how, fields={"accept-encoding": "gzip, br"})
    assert origin.requests[0].all("accept-encoding") == ["identity"]
    assert (reply["content-encoding"], reply.body.removeprefix(filler)) == (None, STARS)
    origin.answer(zlib.compress(SECRET), {"content-encoding": "deflate"})
    assert fetch(link, origin, how).body == STARS


@pytest.mark.parametrize(
    "fields",
    [
        [("content-encoding", "br")],
        [("content-encoding", "compress")],
        [("content-encoding", "gzip, gzip")],
        [("content-encoding", "gzip")] * 2,
        [("content-encoding", "identity"), ("content-encoding", "zstd")],
        [("transfer-encoding", "gzip")],
    ],
    ids=lambda fields: " and ".join(map("=".join, fields)),
)
def test_g36_what_cannot_be_decoded_gives_502(link, origin, injected, fields):
    body = gzip.compress(gzip.compress(SECRET))
    origin.handler = lambda far: (far.begin(fields), far.write(body), far.end())
    reply = fetch(link, origin)
    assert (reply.status, bool(reply["x-airlock-error"]), received(origin)) == (502, True, [BEARER])


def test_a_host_without_a_rule_keeps_its_codings(link, origin, decoy, store):
    link.allow(decoy.name, rules=[bearer_rule(origin.name, store())])
    decoy.answer(b"opaque", {"content-encoding": "br"})
    reply = fetch(link, decoy, fields={"accept-encoding": "br"})
    assert (reply["content-encoding"], reply.body) == ("br", b"opaque")
    assert received(decoy, "accept-encoding") == ["br"]


@pytest.mark.parametrize("origin_speaks", ["h2"])
def test_g36_trailers_are_masked(link, origin, injected):
    origin.handler = lambda far: (far.begin(), far.write(b"sk-"), far.end({"x-echo": VALUE}))
    reply = fetch(link, origin, "h2")
    assert (reply.body, reply.trailers) == (b"sk-", [("x-echo", STARS.decode())])
    assert received(origin) == [BEARER]


@pytest.mark.parametrize("how", ["https", "h2", "http"])
def test_g36_a_later_reply_is_masked_without_injection(link, origin, store, how):
    link.allow(origin.name, rules=[bearer_rule(origin.name, store(), path_prefix="/login")])
    assert fetch(link, origin, target="/login").status == 200
    origin.answer(SECRET)
    assert fetch(link, origin, how, "/log").body == STARS
    assert received(origin) == [BEARER, None]


def test_g36_a_value_is_still_masked_after_its_rotation(link, origin, injected):
    origin.answer(SECRET + b" renewed")
    fetch(link, origin)
    assert rotate(link, injected, value="renewed").is_success
    assert fetch(link, origin).body == STARS + b" *******"
    assert received(origin) == [BEARER, "Bearer renewed"]


def test_g36_websocket_messages_are_masked_however_they_are_split(link, origin, injected):
    with connect(link, origin) as client:
        far = open_websocket(client, origin)
        for at in range(1, len(SECRET)):
            far.send_frame(b"<" + SECRET[:at], final=False)
            far.send_frame(b"ping", opcode=9)
            far.send_frame(SECRET[at:] + b">", opcode=0)
            assert client.take_message() == b"<" + STARS + b">"
        for byte in frame(SECRET):
            far.send(bytes([byte]))
        assert client.take_message() == STARS
        for opcode, prefix in [(9, b""), (8, b"\x03\xe8")]:
            far.send_frame(prefix + SECRET, opcode)
            assert client.take_frame() == (0x80 | opcode, prefix + STARS)
    assert received(origin) == [BEARER]


def test_g36_a_websocket_is_masked_and_holds_no_message_back(link, outside, store):
    name = "masked-socket.test"
    link.allow(name, rules=[bearer_rule(name, store(hosts=[name]))])
    # Both ends would compress, were the offer passed on.
    with websocket_echo(link, outside, name) as (peer, requests):
        for sent in (b"ends with s", SECRET[:-1], bytes(70000) + SECRET):
            peer.send(sent)
            assert peer.recv(TIMEOUT) == sent.replace(SECRET, STARS)
    assert [each.headers["authorization"] for each in requests] == [BEARER]


def test_g36_grpc_is_masked_and_holds_no_message_back(link, outside, store, tmp_path_factory):
    name = "masked-grpc.test"
    link.allow(name, rules=[bearer_rule(name, store(hosts=[name]))])
    with grpc_echo(link, outside, name, tmp_path_factory.mktemp("grpc")) as (channel, calls):
        answers = grpc_chat(channel, [b"ends with s", SECRET[:-1], SECRET])
        with pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary("/Echo/Fail")(SECRET, TIMEOUT)
    assert answers == [b"ends with s", SECRET[:-1], STARS]
    assert caught.value.details() == STARS.decode()
    assert [call["authorization"] for call in calls] == [BEARER] * 4


@pytest.mark.parametrize("origin_speaks", ["h2"])
def test_g36_a_grpc_message_split_at_any_byte_is_masked(link, origin, injected):
    kind, message = {"content-type": "application/grpc"}, b"\0" + sized(4, SECRET)
    origin.hold()
    with connect(link, origin, "h2") as client:
        near = client.open("/Echo/Chat", {**kind, "te": "trailers"})
        far = origin.next_stream()
        far.begin(kind)
        for at in range(1, len(message)):
            far.write(b"\0" + sized(4, b"s") + message[:at])
            assert near.take(6) == b"\0" + sized(4, b"s")
            far.write(message[at:])
            assert near.take(len(message)) == b"\0" + sized(4, STARS)
    assert received(origin) == [BEARER]


@pytest.mark.parametrize("fault", ["missing", "another host's", "another project's"])
def test_g37_a_request_without_its_secret_is_refused(link, origin, decoy, store, fault):
    unusable = {
        "missing": lambda: {"name": "NO_SUCH_SECRET"},
        "another host's": lambda: store(hosts=[decoy.name]),
        "another project's": lambda: store(scope={"project": "other"}),
    }[fault]()
    link.allow(origin.name, rules=[binding_rule(origin.name, binding(unusable))])
    reply = fetch(link, origin)
    assert (reply.status, bool(reply["x-airlock-error"]), origin.raw) == (403, True, b"")
    assert VALUE not in repr(reply)
    link.allow(origin.name, rules=[binding_rule(origin.name, binding(store()))])
    assert (fetch(link, origin).status, received(origin)) == (200, [VALUE])


def test_g37_a_value_cannot_hold_a_line_break(link, origin, injected):
    for text in ("a\r\nsmuggled: 1", "a\nsmuggled: 1", "a\rsmuggled", "a\0smuggled"):
        body = {"name": "BROKEN", "value": text, "hosts": [origin.name]}
        rule = binding_rule(origin.name, binding(injected, value_template=text + "${secret}"))
        change = {"network_policy": {"mode": "set", "policy": policy(origin.name, rules=[rule])}}
        for reply in (link.api.post("/v1/secrets", json=body), rotate(link, injected, value=text)):
            assert (reply.status_code, "smuggled" in reply.text) == (400, False)
        assert link.api.request("PATCH", link.sandbox.path, json=change).is_client_error
    assert (fetch(link, origin).status, received(origin)) == (200, [BEARER])


@pytest.mark.main_path
@pytest.mark.parametrize("how", ["https", "h2"])
def test_g38_rotation_and_revocation_apply_to_the_next_request(link, origin, injected, how):
    with connect(link, origin, how) as client:
        assert client.get().status == 200
        assert rotate(link, injected, value="renewed").is_success
        assert client.get().status == 200
        assert link.api.request("DELETE", f"/v1/secrets/{injected['id']}").is_success
        assert client.get().status == 403
    assert received(origin) == [BEARER, "Bearer renewed"]


def test_g38_a_rotation_may_take_the_host_away(link, origin, decoy, injected):
    with connect(link, origin) as client:
        assert client.get().status == 200
        assert rotate(link, injected, value="renewed", hosts=[decoy.name]).is_success
        assert client.get().status == 403
    assert received(origin) == [BEARER]


def test_g38_a_secret_over_its_rate_gives_429(link, origin, store):
    secret = store(rate_limit={"requests": 3, "per_seconds": 3600})
    link.allow(origin.name, rules=[bearer_rule(origin.name, secret, path_prefix="/paid")])
    with connect(link, origin, "h2") as client:
        streams = [client.open("/paid", method="GET", end=True) for _ in range(6)]
        replies = sorted((stream.finish() for stream in streams), key=lambda each: each.status)
        assert client.get("/free").status == 200
    assert [reply.status for reply in replies] == [200] * 3 + [429] * 3
    assert 0 < int(replies[-1]["retry-after"]) <= 3600
    assert received(origin) == [BEARER] * 3 + [None]


def test_g38_every_use_is_audited(link, origin, injected):
    def uses():
        records = link.audit(kind="secret", secret=injected["id"], decision="allow")
        return sorted((r["host"], r["path"], r["rule"]) for r in records for _ in range(r["count"]))

    paths = ["/a"] * 5 + ["/b"]
    with connect(link, origin) as client:
        for path in paths:
            assert client.get(f"{path}?private").status == 200
    eventually(lambda: len(uses()) >= len(paths))
    assert uses() == [(origin.name, path, "bearer") for path in paths]
    assert received(origin) == [BEARER] * len(paths)


def test_g36_a_value_is_masked_on_every_host_with_a_rule(link, origin, decoy, store):
    secret = store(hosts=(origin.name, decoy.name))
    rules = [placeholder_rule(each.name, secret) for each in (origin, decoy)]
    link.allow(origin.name, decoy.name, rules=rules)
    fetch(link, origin, fields={"x-key": "airlock-TOKEN-placeholder"})
    decoy.answer(SECRET)
    assert (fetch(link, decoy).body, received(origin, "x-key")) == (STARS, [VALUE])


def test_g38_a_busy_connection_gets_a_new_value_at_once_and_each_use_counts(
    server, link, origin, store
):
    secret = store("value-0")
    link.allow(origin.name, rules=[bearer_rule(origin.name, secret)])
    with connect(link, origin) as client:
        for turn in range(1, 6):
            for _ in range(4):
                client.get()
            server.api.post(f"/v1/secrets/{secret['id']}:rotate", json={"value": f"value-{turn}"})
    assert received(origin) == [f"Bearer value-{n // 4}" for n in range(20)]
    assert sum(record["count"] for record in link.audit(secret=secret["id"])) == 20
