"""Looks at a server's loop file from the host."""

import os
from contextlib import suppress
from pathlib import Path

from harness import children_of, eventually, tool

HEADROOM = 1 << 30
STORED = ("artifacts", "templates", "snapshots", "machines")


def devices_of(server):
    """The loop devices that have the server's loop file."""
    flags = ["--noheadings", "--output", "NAME", "--associated", server.loop_file]
    return tool("losetup", *flags).decode().split()


def inside(server):
    """The root of the loop file system, as the running server sees it."""
    return Path(f"/proc/{server.process.pid}/cwd/storage")


def held(server):
    """The bytes of the host's disk that the loop file takes."""
    return server.loop_file.stat().st_blocks * 512


def settled(server):
    """What the loop file takes, once the room for a burst has gone back."""

    def taken():
        tool("sync", "-f", inside(server))
        status, allocated = os.statvfs(inside(server)), held(server)
        contents = (status.f_blocks - status.f_bavail) * status.f_frsize
        contents -= (inside(server) / "balloon").stat().st_size
        return abs(allocated - contents - HEADROOM) < 32 << 20 and allocated

    return eventually(taken)


def resizer_pid(server):
    (pid,) = [
        pid
        for pid in children_of(server.process.pid)
        if Path(f"/proc/{pid}/comm").read_text() == "airlock-resizer\n"
    ]
    return pid


def tree_of(state):
    """Each stored file's size, owner, mode, time, data and other names."""
    files, names_of = {}, {}
    for path in sorted(each for name in STORED for each in (state / name).rglob("*")):
        if path.is_file() and not path.is_symlink():
            status, name = path.stat(), str(path.relative_to(state))
            names = names_of.setdefault(status.st_ino, [])
            names.append(name)
            facts = (status.st_size, status.st_uid, status.st_mode, status.st_mtime_ns)
            files[name] = (*facts, data_of(path), names)
    return files


def data_of(path):
    """The 4 KiB blocks that are not zero, by offset. Holes are not read."""
    blocks, offset = {}, 0
    with path.open("rb", buffering=0) as file, suppress(OSError):
        while True:
            offset = os.lseek(file.fileno(), offset, os.SEEK_DATA)
            block = file.read(4096)
            if any(block):
                blocks[offset] = hash(block)
            offset += len(block)
    return blocks
