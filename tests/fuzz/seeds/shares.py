"""Requests to a share's server. The numbers are those of share_protocol.h and file_protocol.h."""

import struct
from stat import S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG

from files import LINKS

from wire import field, fields

NUMBERS = {"id": 12, "path": 13, "name": 14, "other_id": 15, "other_path": 16, "other_name": 17}
NUMBERS |= {"mode": 20, "uid": 21, "target": 24, "modified": 26, "offset": 27, "size": 28}
NUMBERS |= {"data": 30, "flags": 31, "opens": 32, "writes": 33, "appends": 34, "reclaims": 35}
NUMBERS |= {"owner": 36, "is_flock": 37, "range": 38, "sequence": 1, "epoch": 2, "last_epoch": 4}
HELLO, LOOK_UP, DESCRIBE, SET, READ_LINK, LIST, MAKE, LINK, REMOVE, RENAME = 4, *range(6, 15)
OPEN, CLOSE, READ, WRITE, SYNC, ALLOCATE, LOCK, TEST_LOCK, SPACE = range(15, 24)


def ask(kind, file=(1, ""), **values):
    values |= {"id": file[0], "path": file[1]}
    return field(kind, fields({NUMBERS[name]: value for name, value in values.items()}))


def moved(kind, name, file, **values):
    return ask(kind, name=name, other_id=file[0], other_path=file[1], **values)


GREETING = ask(HELLO, epoch=1)
FIRST = (2, "f")  # the file of the first reply
MADE = GREETING + ask(MAKE, name="f", mode=S_IFREG | 0o644, opens=1, sequence=1, epoch=1)
RANGE = struct.pack("<QQQ", 1, 9, 1)
GUEST = {
    "contents": [
        MADE
        + ask(WRITE, FIRST, offset=5, data=b"text")
        + ask(WRITE, FIRST, appends=1, data=b"more")
        + ask(ALLOCATE, FIRST, offset=0, size=9000, flags=0)
        + ask(SET, FIRST, size=1 << 20, mode=0o4755, uid=1, modified=bytes(16))
        + ask(READ, FIRST, offset=0, size=99)
        + ask(SYNC, FIRST)
        + ask(SPACE)
    ],
    "names": [
        MADE
        + ask(MAKE, name="d", mode=S_IFDIR | 0o755)
        + ask(MAKE, name="l", mode=S_IFLNK | 0o777, target="../outside")
        + ask(READ_LINK, (4, "l"))
        + ask(SET, (4, "l"), size=0, mode=0)
        + moved(LINK, "g", FIRST)
        + moved(RENAME, "f", (3, "d"), other_name="h", flags=0)
        + moved(RENAME, "g", (1, ""), other_name="d", flags=2)
        + ask(MAKE, name="c", mode=S_IFCHR)
        + ask(MAKE, name="p", mode=S_IFIFO)
        + ask(LIST, offset=0, size=9)
        + ask(REMOVE, name="g", mode=S_IFDIR)
    ],
    "locks": [
        MADE + ask(LOCK, FIRST, owner=1, range=RANGE) + ask(REMOVE, name="f", mode=S_IFREG),
        ask(HELLO, epoch=2, last_epoch=1)
        + ask(TEST_LOCK, FIRST, owner=2, range=RANGE)
        + ask(LOCK, FIRST, owner=2, is_flock=1, range=RANGE),
        GREETING + ask(OPEN, FIRST, reclaims=1, writes=1) + ask(CLOSE, FIRST),
    ],
    "ways-out": [
        GREETING
        + ask(LOOK_UP, name="up")
        + ask(LOOK_UP, name=".git")
        + ask(LOOK_UP, (3, ".git"), name="config")
        + ask(LOOK_UP, name="old")
        + ask(SET, (5, "old"), size=1)
        + ask(SET, (4, ".git/config"), size=1)
        + moved(LINK, "alias", (4, ".git/config"))
        + ask(MAKE, (3, ".git"), name="hooks", mode=S_IFDIR)
        + ask(MAKE, (2, "up"), name="made", mode=S_IFREG)
        + ask(REMOVE, name="../outside", mode=S_IFREG)
        + ask(DESCRIBE, (1, ".."))
    ],
}


def call(verb, path, more=None, data=None):
    request = field(1, fields({1: verb, 3: path} | (more or {})))
    return request if data is None else request + field(5, data) + field(2)


UNPACKED = call(9, "/", {8: 1, 10: 1}, LINKS)
API = {
    "archives": [UNPACKED, call(8, "/"), call(2, "/", {6: 3}), call(6, "a", {9: 1})],
    "files": [
        call(4, "d/f", {8: 1}, b"text") + call(4, "d/f", {7: 1}, b"more") + call(1, "d/f"),
        call(3, "d/f") + field(7, fields({22: 1, 15: 3})),
        call(5, "e") + call(7, "d", {4: "e/g"}) + call(17, "e", {14: 0, 16: 1}) + call(18, ""),
        call(4, "../../outside", {}, b"x"),
    ],
}

SERVERS = {"volume": 0, "read-only-volume": 1, "folder": 2, "read-only-folder": 3}
SEEDS = {
    "share": {
        f"{server}-{name}": [bytes([choice]) + first, *rest]
        for server, choice in (SERVERS | {"api": 4}).items()
        for name, (first, *rest) in (API if server == "api" else GUEST).items()
    }
}
