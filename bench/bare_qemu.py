"""The floor for a create: the same QEMU restoring the same snapshot until the agent first answers,
with no cell, no store, no identity, and its disk copied beforehand."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.agent_wire import GREETING
from bench.processes import pids_in_cell
from bench.server import Server


def connect(path: Path) -> socket.socket:
    for _ in range(100_000):
        peer = socket.socket(socket.AF_UNIX)
        if peer.connect_ex(str(path)) == 0:
            return peer
        peer.close()
        time.sleep(0.0003)
    raise SystemExit(f"QEMU never opened {path}")


def command_line_of(sandbox: str) -> list[str]:
    # A thread that KVM adds to the cgroup has an empty command line.
    lines = [Path(f"/proc/{pid}/cmdline").read_text() for pid in pids_in_cell(sandbox)]
    return max(lines).split("\0")[:-1]


class BareQemu:
    def __init__(self, server: Server, work: Path) -> None:
        state = server.state_as_seen()
        # Another part may have booted other sizes; the default is the smallest.
        self.template = min(
            (state / "templates").iterdir(),
            key=lambda each: (each / "memory").stat().st_size,
        )
        self.root = Path(tempfile.mkdtemp(dir=work))
        (self.root / "run").mkdir()
        manifest = json.loads((self.template / "manifest.json").read_text())
        for name in ("image", "modules", "kernel", "initramfs"):
            (self.root / name).symlink_to(state / "artifacts" / manifest[name])
        (self.root / "memory").symlink_to(self.template / "memory")

        sandbox = server.create()
        in_cell = command_line_of(sandbox)
        server.delete(sandbox)
        arguments = [re.sub(r"(?<=[=:])/", f"{self.root}/", argument) for argument in in_cell[1:]]
        self.command = [os.path.basename(in_cell[0]), *arguments]

    def load(self, monitor: socket.socket) -> None:
        replies = monitor.makefile()

        def execute(command: str, until: str, **arguments: object) -> None:
            monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
            while until not in (reply := replies.readline()):
                if not reply or '"error"' in reply:
                    raise SystemExit(f"QEMU: {command}: {reply}")

        events = [{"capability": "events", "state": True}]
        execute("qmp_capabilities", '"return"')
        execute("migrate-set-capabilities", '"return"', capabilities=events)
        execute("migrate-incoming", '"completed"', uri=f"file:{self.template}/state")
        execute("cont", '"return"')

    def reset(self) -> None:
        subprocess.run(["cp", self.template / "disk", self.root / "disk"], check=True)
        for stale in (self.root / "run").iterdir():
            stale.unlink()

    @contextmanager
    def restored(self) -> Iterator[socket.socket]:
        """Yields the link to its agent."""
        with subprocess.Popen(self.command) as qemu:
            try:
                with (
                    connect(self.root / "run/agent.sock") as agent,
                    connect(self.root / "run/qmp.sock") as monitor,
                ):
                    self.load(monitor)
                    agent.sendall(GREETING)
                    if agent.recv(len(GREETING), socket.MSG_WAITALL) != GREETING:
                        raise SystemExit("the agent did not echo the greeting")
                    yield agent
            finally:
                qemu.kill()

    def restore(self) -> float:
        self.reset()
        started = time.perf_counter()
        with self.restored():
            return time.perf_counter() - started
