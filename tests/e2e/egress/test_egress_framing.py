"""Generated requests go through a gateway, and Node's parser reads both what went in and what came
out. Nothing may come out that Node frames otherwise."""

import json
import random
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from http_ends import Exchange, Wire

LENGTHS = ["{}", "0{}", "+{}", "-{}", "{}.0", "0x{}", "{0}, {0}", "{} ", "\t{}", "{}\v", "1{}", ""]
# Node refuses a tab after "chunked", which RFC 9110 allows, so that is left out.
CODINGS = ["chunked", "Chunked", "\tchunked ", "chunked,", ",chunked", "gzip, chunked", "identity"]
CODINGS += ["chunked, chunked", "chunked;a=b", '"chunked"', "\vchunked", "chunked\0", ""]
SEPARATORS = [": ", ":", ":\t", " : ", "\t:", ":\r\n ", "\r\n :"]
ENDS = ["\r\n", "\n", "\r", "\r\r\n", " \r\n", "\r\n\r\n", ""]
SIZES = ["{:x}", "{:X}", "00{:x}", "0x{:x}", "+{:x}", "{:x} ", " {:x}", "{:x};a=b", '{:x};a="\r\n"']
SIZES += ["{:x};", "{:x};a\nb", "{:x} ;a", "1000000000000000{:x}"]
VERSIONS = ["HTTP/1.1", "HTTP/1.0", "HTTP/1.2", "HTTP/01.1", "http/1.1", "HTTP/1.1 ", "HTTP/2.0"]
TRAILERS = ["", "A: b\r\n", "Content-Length: 5\r\n", "a\r\n", " A: b\r\n", "A: b\n"]


def generate(dice, host, number):
    """Three requests, of which the second is odd in a few ways. Its body looks like a request."""

    def mostly_first(choices):
        return dice.choice(choices) if dice.random() < 0.12 else choices[0]

    def line(text):
        return text + mostly_first(ENDS)

    def field(name, value):
        return line(
            mostly_first([name, name.upper(), f" {name}"]) + mostly_first(SEPARATORS) + value
        )

    def plain(name):
        return f"GET /{number}/{name} HTTP/1.1\r\nHost: {host}\r\n\r\n"

    body, fields = plain("hidden"), []
    is_chunked = dice.random() < 0.5
    if is_chunked:
        cut = dice.randrange(1, len(body))
        parts = (
            line(mostly_first(SIZES).format(len(each))) + line(each)
            for each in (body[:cut], body[cut:])
        )
        body = "".join(parts) + line("0") + mostly_first(TRAILERS) + line("")
    for _ in range(mostly_first([1, 0, 2]) if is_chunked else mostly_first([0, 1])):
        fields.append(field("Transfer-Encoding", mostly_first(CODINGS)))
    for _ in range(mostly_first([0, 1]) if is_chunked else mostly_first([1, 0, 2])):
        fields.append(field("Content-Length", mostly_first(LENGTHS).format(len(body))))
    dice.shuffle(fields)
    first = f"{dice.choice(['POST', 'GET', 'DELETE'])} /{number}/odd {mostly_first(VERSIONS)}"
    head = mostly_first(["", "\r\n", "\n"]) + line(first) + field("Host", host) + "".join(fields)
    return plain("first") + head + line("") + body + plain("last")


def framed_by_node(wires):
    script = Path(__file__).with_name("node_framing.mjs")
    return json.loads(subprocess.check_output(["node", script], input=json.dumps(wires).encode()))


@pytest.mark.parametrize(
    "count", [1500, pytest.param(30000, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])]
)
def test_g18_nothing_is_forwarded_that_node_frames_otherwise(link, outside, count):
    host, received = f"framing-{count}.test", []

    def record(connection):
        received.append(bytearray())
        wire = Wire(connection, record=received[-1])
        while True:
            exchange = Exchange(wire)
            exchange.finish()
            exchange.respond()

    address = outside.host(host)
    outside.serve(address, 80, record)
    link.allow(host)
    sent = [generate(random.Random(number), host, number) for number in range(count)]
    for text in sent:
        with Wire(link.connect(address, 80)) as client, suppress(OSError):
            client.send(text)
            client.socket.shutdown(socket.SHUT_WR)
            client.rest()

    forwarded = [[] for _ in sent]
    for found in framed_by_node([each.decode("latin-1") for each in received if each]):
        assert found["error"] is None
        for request in found["requests"]:
            forwarded[int(request[1].split("/")[1])].append(request)
    differing = [
        (text, theirs["error"])
        for text, ours, theirs in zip(sent, forwarded, framed_by_node(sent), strict=True)
        if ours != [each for each in theirs["requests"] if each in ours]
    ]
    assert differing == []
    assert count / 10 < sum(len(each) > 2 for each in forwarded) < count * 0.9
