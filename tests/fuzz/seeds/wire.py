"""What our own processes say to one another. The numbers are those of src/wire."""

import struct


def field(number, *values):
    data = b"".join(
        struct.pack("<Q", value)
        if isinstance(value, int)
        else value.encode() + b"\0"
        if isinstance(value, str)
        else value
        for value in values
    )
    return struct.pack("<HI", number, len(data)) + data


def fields(values):
    return b"".join(field(number, value) for number, value in values.items())


def frame(tag, body, kind=1):
    return struct.pack("<III", len(body), tag, kind) + body + bytes(8)


GREETING = b"\xff\x00\xff\xff\xff\xff\xffairlock\x00\xfe" + struct.pack("<QII", 0, 1, 1)
ENDED = field(19, fields({7: "process", 14: 42, 20: 1, 21: 3, 22: 1, 23: 1700000000000}))
OUTPUT = fields({16: 1, 17: b"out", 18: b"err"})
SAMPLE = field(37, *range(7))
AGENT = {
    "command": [
        b"\0\1\1",
        GREETING,
        frame(1, field(14, 42)),
        frame(2, OUTPUT),
        frame(3, OUTPUT + ENDED),
    ],
    "lists": [
        b"\3\4\5",
        b"stale" + GREETING,
        frame(1, ENDED),
        frame(2, 2 * ENDED),
        frame(3, 2 * SAMPLE),
    ],
    "input": [b"\2\2", GREETING, frame(1, field(24, 5)), frame(2, field(1, 32), kind=2)],
    "refusals": [
        bytes(4),
        GREETING,
        *(frame(n, fields({1: 2, 2: n + 1}), kind=2) for n in range(1, 5)),
    ],
    "cut-frame": [b"\0", GREETING, frame(1, field(14, 42))[:9], frame(1, field(14, 42))[9:]],
}

ENTRY = fields({3: "/a", 14: 0o100644, 15: 9, 16: 0, 17: 0, 18: 1, 19: 10**18, 20: 7})
LINK = fields({3: b"/\xff\0", 14: 0o120777, 4: "b", 33: "me", 34: "us", 35: 0o755, 36: "user.a=b"})
END, READY = field(2), field(4)
CHANGE = field(8, fields({3: "/a/b", 23: 3, 24: "/a", 19: 10**18, 37: ENTRY}))
FILE_SERVICE = {
    "names": [b"\0\1", field(6, ENTRY) + END, field(6, ENTRY), field(6, LINK) + END],
    "read": [b"\2", field(6, ENTRY), field(5, b"nine"), field(5, b"bytes") + END],
    "write": [b"\3\4", READY, field(6, ENTRY) + END, READY + field(5, b"tar") + END],
    "changes": [
        b"\5\6",
        field(9, fields({19: 1, 27: 2, 28: 3, 29: 1})) + CHANGE + END,
        READY,
        CHANGE,
        READY,
        END,
    ],
    "track": [b"\7", field(9, fields({19: 1})) + END, END],
    "refusal": [b"\4", field(3, fields({11: 2, 13: "a\x1b[2J\n"}))],
    "bad-user": [b"\0", field(3, fields({11: 2, 12: 1}))],
}

REQUEST = {1: 1, 10: "a.test", 13: 443, 14: "GET", 15: "/a", 16: "NAME"}
GATEWAY_LINK = {
    "certify": [field(4, fields({1: 1, 10: "a.test"})), field(4, field(1, 2))],
    "borrow": [field(5, fields(REQUEST)), field(5, fields(REQUEST | {13: 0}))],
    "confirm": [field(9, fields({1: 1, 10: "a.test", 22: "id"})), field(9, field(1, 2))],
    "report": [field(6, fields(REQUEST | {18: 4, 19: 1, 20: "rule", 8: "why\n", 21: 5, 22: "id"}))],
}


def ask(request, cell="guest", descriptors=0, more=b""):
    return bytes([descriptors]) + fields({1: request, 6: cell}) + more


PLAN = fields({7: 100, 8: 1 << 28, 9: 1 << 30, 10: 0, 11: "/vmm", 12: fields({13: "vmm", 14: 2})})
LAUNCHER = {
    "life": [
        ask(1, more=field(4, 3)),
        ask(3, descriptors=1, more=PLAN),
        *map(ask, (2, 4, 5, 9, 10, 6, 7)),
    ],
    "gateway": [ask(3, "cell", 1, PLAN), ask(8, "cell", 4, PLAN), ask(3, "guest", 1, PLAN), ask(8)],
    "bad-names": [
        ask(3, "../a", 1, PLAN),
        ask(3, "a", 1, field(11, "a") + field(12, field(13, "../b"))),
    ],
}


def traffic(*records):
    """Each record is its kind, the index of its exchange's first record, and its value."""
    data, offsets = b"", []
    for kind, first, value in records:
        offsets.append(len(data))
        data += field(kind, offsets[first], value)
    return data + field(100, len(data) + 14)


POST = fields({1: "a.test", 2: 443, 3: "POST", 4: "/a?b=c&d", 8: 1, 5: "Range", 6: "bytes=0-1"})
TRAFFIC = traffic(
    (7, 0, fields({1: "a.test", 7: 0})),
    (1, 1, POST),
    (1, 2, POST),
    (2, 1, b"body"),
    (2, 1, b""),
    (3, 1, fields({7: 200, 8: 1, 5: "Server", 6: "a"})),
    (4, 1, b"reply"),
    (5, 1, b""),
    (6, 2, field(9, 1)),
    (8, 9, field(6, "a connection")),
    (9, 0, b""),
)
RECORDING = {
    "traffic": [b"\0" + TRAFFIC],
    "from-the-middle": [b"\xe0" + TRAFFIC],
    "torn": [b"\0" + TRAFFIC + field(1, 0, POST)[:30]],
    "inputs": [b"\0" + field(1, 1700000000000, 9, b"sealed") + field(100, 42)],
}

SEEDS = {
    "agent": AGENT,
    "file_service": FILE_SERVICE,
    "gateway_link": GATEWAY_LINK,
    "launcher": LAUNCHER,
    "recording": RECORDING,
}
