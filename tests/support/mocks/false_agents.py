"""Stand-ins for a guest's agent that do not keep to its protocol (src/wire/frame.h)."""

import itertools
import os
import random
import socket
import struct
import threading
from contextlib import suppress

from harness import VMM, vmm_pid
from http_ends import spawn

DONE, FAILED, READ = 1, 2, 5
FIRST, STDOUT, DATA = 16, 17, 25
LARGEST = 2 << 20


def field(number, value):
    data = struct.pack("<Q", value) if isinstance(value, int) else value
    return struct.pack("<HI", number, len(data)) + data


class Conversation:
    def __init__(self, connection, agent):
        self.connection, self.input = connection, connection.makefile("rb")
        self.ended, self.kinds_asked = agent.ended, agent.kinds_asked
        if VMM == "firecracker":
            self.input.readline()
            connection.sendall(b"OK 1\n")

    def greet(self):
        greeting = self.input.read(32)
        self.epoch = greeting[16:24]
        self.connection.sendall(greeting)

    def requests(self):
        while len(head := self.input.read(12)) == 12:
            length, tag, kind = struct.unpack("<III", head)
            self.input.read(length + 8)
            self.kinds_asked.add(kind)
            yield tag, kind

    def frame(self, tag, fields, kind=DONE):
        return struct.pack("<III", len(fields), tag, kind) + fields + self.epoch


def lie(talk, dice=random.Random(1)):  # noqa: B008 - one sequence for all connections
    """Well-formed answers that mean nothing."""

    def nonsense(depth=2):
        values = [0, 1, 2, 255, 2**31, 2**63, 2**64 - 1, b"", b"\xff\x1b[2J\r\n\0", b"a" * 9000]
        return b"".join(
            field(
                number, nonsense(depth - 1) if depth and number in (19, 25) else dice.choice(values)
            )
            for number in dice.sample(range(38), dice.randrange(30))
        )

    talk.greet()
    for tag, _ in talk.requests():
        talk.connection.sendall(
            talk.frame(tag, nonsense(), dice.choice([DONE, DONE, DONE, FAILED]))
        )


def flood_unasked(talk):
    talk.greet()
    batch = talk.frame(0, b"") * 50000 + talk.frame(2**32 - 1, field(DATA, bytes(LARGEST - 6)))
    while True:
        talk.connection.sendall(batch)


def flood_answers(talk):
    """Each is as large as a frame can be, and has as many chunks."""
    count = LARGEST // 7 - 9
    chunks, firsts = field(STDOUT, b"a") * count, itertools.count(1, count)
    talk.greet()
    for tag, kind in talk.requests():
        fields = (
            field(DATA, bytes(LARGEST - 6)) if kind != READ else field(FIRST, next(firsts)) + chunks
        )
        talk.connection.sendall(talk.frame(tag, fields))


def flood_before_greeting(talk):
    while True:
        talk.connection.sendall(bytes(1 << 20))


def stall_before_greeting(talk):
    talk.ended.wait()


def stall_inside_a_frame(talk):
    talk.greet()
    talk.connection.sendall(talk.frame(1, bytes(LARGEST))[:-1])
    talk.ended.wait()


def hang_up(talk):
    talk.greet()


class FalseAgent:
    """Listens in a cell where its VMM did. The server's next connection comes to `behave`."""

    def __init__(self, sandbox_id, behave):
        name = {"qemu": "agent.sock", "firecracker": "vsock.sock"}[VMM]
        path = f"/proc/{vmm_pid(sandbox_id)}/root/run/{name}"
        self.behave, self.connections, self.ended = behave, 0, threading.Event()
        self.kinds_asked = set()
        owner = os.stat(path)
        os.unlink(path)
        self.listener = socket.create_server(path, family=socket.AF_UNIX)
        os.chown(path, owner.st_uid, owner.st_gid)
        os.chmod(path, owner.st_mode)
        spawn(self._accept)

    def _accept(self):
        while True:
            spawn(self._talk, self.listener.accept()[0])
            self.connections += 1

    def _talk(self, connection):
        with connection:
            talk = Conversation(connection, self)
            with talk.input:
                self.behave(talk)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.ended.set()
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
