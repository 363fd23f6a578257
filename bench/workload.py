"""Sandboxes that hold what an agent's would: memory in use, and a checkout's worth of files."""

from dataclasses import dataclass, replace
from typing import Self

from bench.server import Server

# An emulated guest makes random bytes slowly, so all data is cut from one random pool. The pieces
# start at ever different offsets: none can be compressed, and no two pages are equal.
FILL = """
import os, sys

folder, files, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
POOL, PIECE, STRIDE = 8 << 20, 1 << 20, 1000003
pool = memoryview(os.urandom(POOL + PIECE))
start = int.from_bytes(pool[:2])
for number in range(files):
    if number % 100 == 0:
        os.makedirs(f"{folder}/{number // 100}")
        os.chdir(f"{folder}/{number // 100}")
    fd = os.open(str(number), os.O_WRONLY | os.O_CREAT)
    for done in range(0, size, PIECE):
        start = (start + STRIDE) % POOL
        piece = pool[start : start + min(PIECE, size - done)]
        if os.write(fd, piece) != len(piece):
            sys.exit("the disk is full")
    os.close(fd)
"""

CHANGE = "dd if=/dev/urandom of=$(mktemp -p /srv) bs=1M count=1 conv=fsync status=none"


def write_files(server: Server, sandbox: str, folder: str, files: int, total_mib: int) -> None:
    size = (total_mib << 20) // files
    server.run(sandbox, "python3", "-c", FILL, folder, str(files), str(size))


def change(server: Server, sandbox: str) -> None:
    """Adds a file of 1 MiB, which is then both in the guest's memory and on its disk."""
    server.run(sandbox, "sh", "-c", CHANGE)


@dataclass(frozen=True)
class Workload:
    memory_mib: int = 2048
    in_use_mib: int = 512
    files: int = 50_000
    files_mib: int = 2048

    def __str__(self) -> str:
        return (
            f"{self.memory_mib} MiB of memory with {self.in_use_mib} MiB in use, "
            f"and {self.files_mib} MiB in {self.files} files"
        )

    def scaled(self, factor: float) -> Self:
        return replace(
            self.with_files_scaled(factor),
            memory_mib=max(512, round(self.memory_mib * factor)),
            in_use_mib=round(self.in_use_mib * factor),
        )

    def with_files_scaled(self, factor: float) -> Self:
        return replace(
            self, files=round(self.files * factor), files_mib=round(self.files_mib * factor)
        )

    def emptied(self) -> Self:
        return replace(self, in_use_mib=0, files=0, files_mib=0)

    def create(self, server: Server, **settings: object) -> str:
        sandbox = server.create(resources={"memory_mib": self.memory_mib}, **settings)
        if self.in_use_mib:
            write_files(server, sandbox, "/dev/shm/in-use", 1, self.in_use_mib)
        if self.files:
            write_files(server, sandbox, "/srv/checkout", self.files, self.files_mib)
        server.run(sandbox, "sync")
        return sandbox
