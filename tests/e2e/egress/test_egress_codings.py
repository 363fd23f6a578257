"""Compressed replies from a host with a secret: as they were sent, unless they hold the secret."""

import ctypes
import gzip
import random
import zlib
from contextlib import suppress

import pytest
from egress import bearer_rule, store_secret
from harness import eventually
from http_ends import Cut
from origins import connect, fetch, received

SECRET = b"sk-live-5f1c0de9a7b3"
NOISE = random.Random(1).randbytes(700_000)
TEXT = NOISE.hex().encode()
GZIP = {"content-encoding": "gzip"}
PAIRINGS = pytest.mark.parametrize(("how", "origin_speaks"), [("https", "http/1.1"), ("h2", "h2")])


def zstd_block(data, last=False):
    """Uncompressed (RFC 8878, section 3.1.1.2)."""
    return (len(data) << 3 | last).to_bytes(3, "little") + data


def brotli_block(data, first=False):
    """Uncompressed (RFC 7932, section 9.2). The first starts with a bit for the window's size."""
    return (((len(data) - 1) << 3 | 1 << 19) << first).to_bytes(3, "little") + data


def in_steps(coding, texts):
    """What a server sends as it flushes after each text, and then its last bytes."""
    if coding == "zstd":
        start = b"\x28\xb5\x2f\xfd\x00\x50"
        blocks = [zstd_block(text) for text in texts]
        return [start + blocks[0], *blocks[1:], zstd_block(b"", last=True)]
    if coding == "br":
        return [*(brotli_block(text, not n) for n, text in enumerate(texts)), b"\3"]
    packer = zlib.compressobj(wbits=31 if coding == "gzip" else 15)
    steps = [packer.compress(text) + packer.flush(zlib.Z_SYNC_FLUSH) for text in texts]
    return [*steps, packer.flush()]


def packed(coding, data, step=50_000):
    return b"".join(in_steps(coding, [data[at : at + step] for at in range(0, len(data), step)]))


def by_library(coding, data):
    """Compressed in earnest, by the libraries whose decoders the gateway links."""
    room, size = ctypes.create_string_buffer(len(data) + 9999), ctypes.c_size_t(len(data) + 9999)
    length = ctypes.c_size_t(len(data))
    if coding == "zstd":
        written = ctypes.CDLL("libzstd.so.1").ZSTD_compress(room, size, data, length, 3)
        return room[:written]
    compress = ctypes.CDLL("libbrotlienc.so.1").BrotliEncoderCompress
    assert compress(4, 22, 0, length, data, ctypes.byref(size), room)
    return room[: size.value]


def serve_file(origin, body, etags=None):
    """As a bucket serves an object that was stored with its coding."""

    def handle(far):
        asked = far.finish()["range"]
        fields = {**GZIP, "etag": next(etags) if etags else '"1"'}
        if not asked:
            return far.respond(body, fields)
        first, last = map(int, asked.removeprefix("bytes=").split("-"))
        fields["content-range"] = f"bytes {first}-{last}/{len(body)}"
        return far.respond(body[first : last + 1], fields, 206)

    origin.handler = handle


def fetch_range(link, origin, how, first, last):
    return fetch(link, origin, how, fields={"range": f"bytes={first}-{last}"})


@pytest.fixture(autouse=True)
def injected(server, link, origin):
    secret = store_secret(server.api, SECRET.decode(), origin.name)
    link.allow(origin.name, rules=[bearer_rule(origin.name, secret)])
    return secret


@PAIRINGS
def test_a_reply_without_the_secret_arrives_as_it_was_sent(link, origin, how):
    bodies = [(coding, packed(coding, TEXT)) for coding in ("deflate", "br", "zstd")]
    for data in (TEXT + NOISE, bytes(1 << 16), bytes(1 << 21)):
        bodies += [(coding, by_library(coding, data)) for coding in ("br", "zstd")]
    bodies += [("gzip", gzip.compress(data)) for data in (TEXT, b"", SECRET[:-1], bytes(1 << 21))]
    bodies += [("gzip", gzip.compress(NOISE) + gzip.compress(b"more") + bytes(99)), ("gzip", b"")]
    for coding, body in bodies:
        origin.answer(body, {"content-encoding": coding, "etag": '"1"'})
        reply = fetch(link, origin, how)
        head = reply["content-encoding"], reply["content-length"], reply["etag"]
        assert head == (coding, str(len(body)), '"1"')
        assert reply.body == body, (coding, len(body))


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_g36_a_short_reply_with_the_secret_is_unpacked_and_masked(link, origin, coding):
    origin.answer(packed(coding, b"<" + SECRET + b">", step=7), {"content-encoding": coding})
    reply = fetch(link, origin)
    assert (reply["content-encoding"], reply.body) == (None, b"<" + b"*" * len(SECRET) + b">")


@pytest.mark.parametrize("coding", ["br", "zstd"])
def test_g36_a_secret_is_found_in_compressed_blocks(link, origin, coding):
    around = b"filler " * 30_000
    origin.answer(by_library(coding, around + SECRET + around), {"content-encoding": coding})
    assert fetch(link, origin).body == around + b"*" * len(SECRET) + around


def test_g36_a_secret_in_the_name_of_a_gzip_file_does_not_arrive(link, origin):
    body = gzip.compress(b"text")
    origin.answer(body[:3] + b"\x08" + body[4:10] + SECRET + b"\0" + body[10:], GZIP)
    assert fetch(link, origin).body == b"text"


@PAIRINGS
def test_g36_a_long_reply_is_cut_before_any_of_the_secret(link, origin, how):
    origin.answer(packed("gzip", TEXT + SECRET + b"\n", step=len(TEXT) + 9), GZIP)
    with connect(link, origin, how) as client:
        near = client.open(method="GET", end=True)
        with pytest.raises(Cut):
            near.finish()
    assert TEXT.startswith(zlib.decompressobj(31).decompress(near.message.body))
    refusals = eventually(lambda: link.audit(host=origin.name, decision="deny"))
    assert "holds a secret" in refusals[0]["reason"]


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_g36_compressed_events_arrive_one_by_one_up_to_the_secret(link, origin, coding):
    events = [b"data: one\n\n", b"data: " + SECRET[:-1] + b"\n\n", b"data: three\n\n"]
    steps = in_steps(coding, [*events, b"data: " + SECRET[:9], SECRET[9:] + b"\n\n"])
    origin.hold()
    with connect(link, origin) as client:
        near = client.open(method="GET", end=True)
        far = origin.next_stream()
        far.begin({"content-encoding": coding, "content-type": "text/event-stream"})
        for step in steps[:3]:
            far.write(step)
            assert near.take(len(step)) == step
        for step in steps[3:]:
            far.write(step)
        with pytest.raises(Cut):
            near.finish()
    assert near.message.body == b"".join(steps[:3])


@PAIRINGS
def test_a_range_of_a_compressed_file_arrives_as_it_was_sent(link, origin, how):
    body = gzip.compress(TEXT)
    serve_file(origin, body)
    end = len(body) - 1
    for first, last in [(0, 0), (0, 99), (1000, 600_000), (end - 9, end), (0, end)]:
        reply = fetch_range(link, origin, how, first, last)
        assert (reply.status, reply["content-range"]) == (206, f"bytes {first}-{last}/{len(body)}")
        assert (reply["content-encoding"], reply["etag"]) == ("gzip", '"1"')
        assert reply.body == body[first : last + 1], (first, last)


def test_a_file_that_changes_under_a_range_arrives_whole(link, origin, injected):
    body = gzip.compress(b"second version")
    serve_file(origin, body, etags=iter(['"1"', '"2"']))
    reply = fetch_range(link, origin, "https", 5, 9)
    assert (reply.status, reply["etag"], reply.body) == (200, '"2"', body)
    assert received(origin) == [f"Bearer {SECRET.decode()}"] * 2
    eventually(lambda: sum(each["count"] for each in link.audit(secret=injected["id"])) == 2)


def test_g36_ranges_do_not_add_up_to_the_secret(link, origin):
    body, got = gzip.compress(b"before " + SECRET + b" after", compresslevel=0), b""
    serve_file(origin, body)
    for first in range(0, len(body), 8):
        with suppress(Cut):
            reply = fetch_range(link, origin, "https", first, min(first + 8, len(body)) - 1)
            got += reply.body if reply.status == 206 else b""
    assert b"before ".startswith(zlib.decompressobj(31).decompress(got))
    assert fetch_range(link, origin, "https", 0, len(body) - 1).status == 502
