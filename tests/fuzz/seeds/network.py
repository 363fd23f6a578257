"""What comes over a network."""

import gzip
import struct

SECRET = b"s3cret-t0ken"


def sized(width, data):
    return len(data).to_bytes(width, "big") + data


def head(*lines):
    return "".join(f"{line}\r\n" for line in (*lines, "")).encode()


def reply(body, *lines):
    return head("HTTP/1.1 200 OK", f"Content-Length: {len(body)}", *lines) + body


HOST = "Host: a.test"
UPGRADE = ("Connection: Upgrade", "Upgrade: websocket")
HANDSHAKE = (*UPGRADE, "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==")
CHUNKED = "Transfer-Encoding: chunked"
HTTP = {
    "pipeline": [
        b"\0" + head("GET /a?b HTTP/1.1", HOST),
        head("HEAD http://a.test:80/ HTTP/1.0", HOST),
    ],
    "sized": [
        b"\0" + head("PUT / HTTP/1.1", HOST, "Content-Length: 4", "Expect: 100-continue"),
        "ab",
        "cd",
    ],
    "chunked": [
        b"\0" + head("POST / HTTP/1.1", HOST, CHUNKED, "TE: trailers"),
        "2;a=b\r\nab\r",
        "\n0\r\nA: b\r\n\r\n",
    ],
    "both-framings": [
        b"\0" + head("POST / HTTP/1.1", HOST, CHUNKED, "Content-Length: 5") + b"0\r\n\r\n"
    ],
    "hop-by-hop": [
        b"\0" + head("OPTIONS * HTTP/1.1", HOST, "Connection: close, A", "A: b", "Keep-Alive: 1")
    ],
    "hop-by-host": [b"\0" + head("GET / HTTP/1.1", f"{HOST}:80", "Connection: Host")],
    "upgrade": [b"\0" + head("GET / HTTP/1.1", HOST, *HANDSHAKE)],
    "connect": [b"\0" + head("CONNECT a.test:443 HTTP/1.1", HOST)],
    "echoed-secret": [
        b"\1" + reply(SECRET + b" s3c", f"A: {SECRET.decode()}")[:-9],
        SECRET[7:] + b" s3c",
    ],
    "gzip": [b"\1" + reply(gzip.compress(SECRET * 9, mtime=0), "Content-Encoding: gzip")],
    "brotli": [b"\1" + reply(b"\xb0\0\x10" + SECRET + b"\3", "Content-Encoding: br")],
    "zstd": [b"\1" + reply(b"\x28\xb5\x2f\xfd\0\x50\x61\0\0" + SECRET, "Content-Encoding: zstd")],
    "clean-gzip": [b"\1" + reply(gzip.compress(b"a\n" * 99, mtime=0), "Content-Encoding: gzip")],
    "grpc": [b"\1" + reply(b"\0" + sized(4, SECRET), "Content-Type: application/grpc")],
    "until-close": [b"\1" + head("HTTP/1.0 200 OK", "Alt-Svc: h3"), "a s3cret", "-t0ken"],
    "events": [
        b"\2" + head("HTTP/1.1 100 Continue") + reply(b": a\n\nid: 1\nevent: b\ndata: c\n\n")
    ],
    "chunked-answer": [b"\2" + head("HTTP/1.1 200 OK", CHUNKED), "1\r\na\r\n0\r\n\r\n"],
    "range": ["\3bytes=10-20"],
    "suffix": ["\3bytes=-5"],
    "query": ["\3a=%41+b&b=true"],
}


def h2_frame(kind, flags, stream, data=b""):
    return struct.pack(">IBI", len(data) << 8 | kind, flags, stream) + data


def h2_head(stream, flags, *lines):
    pairs = (line.encode().split(b" ", 1) for line in lines)
    block = b"".join(b"\0" + sized(1, name) + sized(1, value) for name, value in pairs)
    return h2_frame(1, 4 | flags, stream, block)


SETTINGS = h2_frame(4, 0, 0, struct.pack(">HI", 4, 3)) + h2_frame(4, 1, 0)
PREFACE = b"\0PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + SETTINGS
WHERE = (":scheme http", ":authority a.test", ":path /a")
HTTP2 = {
    "get": [
        PREFACE,
        h2_head(1, 1, ":method GET", *WHERE, "cookie a=b", "cookie c=d"),
        h2_frame(6, 0, 0, bytes(8)),
    ],
    "post": [
        PREFACE,
        h2_head(1, 0, ":method POST", *WHERE, "content-length 4", "te trailers"),
        h2_frame(0, 0, 1, b"data"),
        h2_frame(8, 0, 1, (9).to_bytes(4, "big")),
        h2_head(1, 1, "a b"),
    ],
    "reset": [
        PREFACE,
        h2_head(1, 0, ":method PUT", *WHERE, "host a.test"),
        h2_frame(3, 0, 1, bytes(4)),
    ],
    "reply": [
        b"\1" + SETTINGS,
        h2_head(1, 0, ":status 103"),
        h2_head(1, 0, ":status 200", "a b"),
        h2_frame(0, 0, 1, b"data"),
        h2_head(1, 1, "grpc-status 0"),
    ],
    "many-fields": [PREFACE, h2_head(1, 1, ":method GET", *WHERE, *129 * ["a b"])],
    "line-break": [PREFACE, h2_head(1, 1, ":method GET", *WHERE, "a  b\t", "c d\r\ne: f")],
    "many-replies": [b"\1" + SETTINGS + 20 * h2_head(1, 0, ":status 103")],
    "promise": [b"\1" + SETTINGS, h2_frame(5, 4, 1, (2).to_bytes(4, "big"))],
    "goaway": [b"\1" + SETTINGS, h2_frame(7, 0, 0, bytes(8))],
}


def ws_frame(first, data, masked=False):
    length = bytes([min(len(data), 126) | masked << 7])
    longer = len(data).to_bytes(2, "big") if len(data) > 125 else b""
    return bytes([first]) + length + longer + bytes(4 * masked) + data


def ws_talk(way, masked):
    frames = [
        (0x01, SECRET[:5]),
        (0x89, b"ping"),
        (0x80, SECRET[5:]),
        (0x82, bytes(130)),
        (0x88, b"\3\xe8bye"),
    ]
    return [way, *(ws_frame(first, data, masked) for first, data in frames)]


WEBSOCKET = {
    "to-server": ws_talk(b"\0", masked=True),
    "to-client": ws_talk(b"\1", masked=False),
    "long": [b"\2\x82\x7f" + sized(8, SECRET)],
    "screened": ws_talk(b"\2", masked=False),
    "request": [b"\3" + head("GET / HTTP/1.1", HOST, *HANDSHAKE)],
    "reply": [b"\3" + head("HTTP/1.1 101 Switching", *UPGRADE, "Sec-WebSocket-Accept: a")],
}


def hello(*names, size=1 << 14, more=()):
    listed = [(0, sized(2, b"".join(b"\0" + sized(2, name) for name in names)))] if names else []
    extensions = [*listed, (10, sized(2, b"\0\x1d")), (13, sized(2, b"\4\3")), *more]
    body = b"\3\3" + bytes(32) + sized(1, b"id") + sized(2, b"\xc0\x2b\x13\x01") + b"\1\0"
    body += sized(
        2, b"".join(kind.to_bytes(2, "big") + sized(2, data) for kind, data in extensions)
    )
    whole = b"\1" + sized(3, body)
    return [
        b"".join(b"\x16\3\1" + sized(2, whole[at : at + size]) for at in range(0, len(whole), size))
    ]


CLIENT_HELLO = {
    "named": hello(b"A.test."),
    "nameless": hello(),
    "two-names": hello(b"a.test", b"b.test"),
    "in-records": hello(b"a.test", size=20, more=[(43, b"\2\3\4"), (16, sized(2, b"\2h2"))]),
    "encrypted": hello(b"a.test", more=[(0xFE0D, b"\0")]),
}


def dns_name(name):
    return b"".join(sized(1, label.encode()) for label in name.split(".")) + b"\0"


def dns(kind, *answers, name="a.allowed.test", flags=None, edns=False):
    flags = flags or (0x8180 if answers else 0x0100)
    packet = (
        struct.pack(">6H", 0, flags, 1, len(answers), 0, edns)
        + dns_name(name)
        + struct.pack(">HH", kind, 1)
    )
    for owner, its_kind, data in answers:
        packet += owner + struct.pack(">HHI", its_kind, 1, 60) + sized(2, data)
    return packet + edns * (b"\0" + struct.pack(">HHIH", 41, 4096, 0, 0))


ASKED, ALIAS = b"\xc0\x0c", dns_name("b.test")
DNS = {
    "address": [
        b"\0" + dns(1),
        dns(1, (ASKED, 1, bytes([198, 51, 100, 7])), (ASKED, 1, bytes([10, 9, 0, 1]))),
    ],
    "closed": [b"\1" + dns(1), dns(1, (ASKED, 5, ALIAS), (ALIAS, 1, bytes([127, 0, 0, 1])))],
    "alias-alone": [
        b"\0" + dns(1),
        dns(1, (ASKED, 5, ALIAS)),
        dns(1, (ASKED, 1, bytes(4)), name="b.test"),
    ],
    "long-text": [b"\0" + dns(16), dns(16, (ASKED, 16, 3 * sized(1, 200 * b"a")))],
    "over-tcp": [
        b"\0" + dns(15),
        dns(15, flags=0x8380),
        sized(2, dns(15, (ASKED, 15, b"\0\1" + ALIAS))),
    ],
    "alias-loop": [b"\0" + dns(1), dns(1, (ASKED, 5, ALIAS), (ALIAS, 5, ASKED))],
    "stream": [b"\2" + sized(2, dns(28)) + sized(2, dns(1)), dns(1, (ASKED, 1, bytes(4)))],
    "refused-after-allowed": [b"\2" + sized(2, dns(1)) + sized(2, dns(1, name="b.test"))],
    "missing": [b"\0" + dns(1), dns(1, flags=0x8183)],
    "refused": [b"\0" + dns(1, name="b.test", edns=True)],
    "six": [b"\0" + dns(28)],
}

CONNECT = {
    "unary": ["\x005000", "50", '{"process": ', '{"pid": 1}}'],
    "stream": [
        "\1",
        "",
        b"\0" + sized(4, b'{"a": 1}'),
        b"\0\0\0",
        b"\0\2{}",
        b"\2" + sized(4, b"{}"),
    ],
    "compressed": ["\1", "", b"\1" + sized(4, b"{}")],
}

FORM = 'Content-Disposition: form-data; name="file"; filename="a \\"b\\""'
MULTIPART = {
    "two-files": [
        "multipart/form-data; boundary=edge",
        b"--edge\r\n" + head(FORM) + b"a\r\n--ed",
        b"g\r\n--e",
        b"dge\r\n" + head(FORM, "Content-Type: a/b") + b"\r\n--edge--\r\n",
    ],
    "preamble": [
        'multipart/form-data; a=b; boundary="e e"',
        b"words\r\n--e e \r\n" + head("content-disposition: form-data; name=a") + b"b\r\n--e e--",
    ],
}

MASK = {
    "cut": [b"a Bearer s3c", "ret-t0", "ken s3cret"],
    "overlapping": [b"abab", "ababa", "bac"],
    "unusual": [b"p\xc3", b"\xa4 $$word\n"],
    "base64": [b"YTpww6Qg", "JCR3b3Jk"],
}

SEEDS = {
    "client_hello": CLIENT_HELLO,
    "connect": CONNECT,
    "dns": DNS,
    "http": HTTP,
    "http2": HTTP2,
    "mask": MASK,
    "multipart": MULTIPART,
    "websocket": WEBSOCKET,
}
