"""Times a command through the API, beside the same agent with nothing in front of it."""

import itertools
import socket
import statistics
import struct
from pathlib import Path

from bench.agent_wire import (
    AFTER,
    ARG,
    DONE,
    EPOCH,
    ID,
    PROCESS,
    READ,
    SPAWN,
    STDOUT,
    field,
    frame,
    numbers_in,
    texts,
)
from bench.bare_qemu import BareQemu
from bench.create import ECHO
from bench.server import Server, server_of_build
from bench.timing import measure, report, timed

ROUNDS = 300


class BareAgent:
    def __init__(self, link: socket.socket) -> None:
        self.link, self.replies, self.numbers = link, link.makefile("rb"), itertools.count()

    def ask(self, kind: int, fields: bytes) -> list[int]:
        self.link.sendall(frame(1, kind, fields))
        length, _, outcome = struct.unpack("<III", self.replies.read(12))
        if outcome != DONE:
            raise SystemExit("the agent has refused")
        return numbers_in(self.replies.read(length + len(EPOCH))[:length])

    def run(self, *argv: str) -> None:
        name = texts(ID, f"proc_{next(self.numbers)}")
        self.ask(SPAWN, name + texts(ARG, *argv))
        seen: list[int] = []
        while PROCESS not in seen:
            seen += self.ask(READ, name + field(AFTER, struct.pack("<Q", seen.count(STDOUT))))


def compare_builds(server: Server, baseline: Path, work: Path) -> None:
    with server_of_build(baseline, work) as other:
        theirs, ours = other.create(), server.create()
        contenders = {
            "the baseline's build": lambda: timed(lambda: other.run(theirs, *ECHO)),
            "this build": lambda: timed(lambda: server.run(ours, *ECHO)),
        }
        samples = measure(contenders, 5 * ROUNDS)
    report(samples)
    added = statistics.median(new - old for old, new in zip(*samples.values(), strict=True))
    print(f"this build adds {added:.2f} ms to a command")


def run(baseline: Path | None, work: Path) -> None:
    with Server(work) as server:
        print(server.describe())
        bare, sandbox = BareQemu(server, work), server.create()
        bare.reset()
        with bare.restored() as link:
            agent = BareAgent(link)
            contenders = {
                "bare agent, sh -c 'echo hi'": lambda: timed(lambda: agent.run(*ECHO)),
                "through the API": lambda: timed(lambda: server.run(sandbox, *ECHO)),
            }
            report(measure(contenders, ROUNDS))
        if baseline:
            compare_builds(server, baseline, work)
