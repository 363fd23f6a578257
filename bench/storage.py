"""Folders on ext4 and on btrfs, and how much of them a server's data takes."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.server import Server

MIB = 1 << 20
FILE_SYSTEMS = ("ext4", "btrfs")
BTRFS_GIB = 32
SETTLED_MIB = 0.5
# A loop file has 1 GiB of headroom, beside the database's files. After a burst of writes it keeps
# more for some seconds.
LOOP_FILE_SPARE_MIB = 1024 + 128
SURPLUS_KEPT_S = 6


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def file_system_of(path: Path) -> str:
    name = output_of("stat", "--file-system", "--format=%T", path)
    return "ext4" if name == "ext2/ext3" else name


@contextmanager
def mounted_btrfs(folder: Path) -> Iterator[Path]:
    """Direct I/O keeps its data from being cached twice, which no real disk's is."""
    image, mount_point = folder / "image", folder / "mount"
    mount_point.mkdir()
    with image.open("wb") as file:
        file.truncate(BTRFS_GIB << 30)
    output_of("mkfs.btrfs", "--quiet", image)
    output_of("mount", "-t", "btrfs", "-o", "loop,discard=async", image, mount_point)
    try:
        device = output_of("findmnt", "--noheadings", "--output=SOURCE", mount_point)
        output_of("losetup", "--direct-io=on", device)
        yield mount_point
    finally:
        # The launcher may hold it for a moment after the server has ended.
        output_of("umount", "--lazy", mount_point)


@contextmanager
def folder_on(file_system: str, work: Path) -> Iterator[Path]:
    """An empty folder. If `work` is not on btrfs, a btrfs is made for it."""
    with tempfile.TemporaryDirectory(dir=work) as folder:
        if file_system_of(work) == file_system:
            yield Path(folder)
        elif file_system == "btrfs":
            with mounted_btrfs(Path(folder)) as mount_point:
                yield mount_point
        else:
            raise SystemExit(f"{work} is not on {file_system}: set TMPDIR to a folder that is")


@dataclass(frozen=True)
class Bytes:
    """In MiB. `host` is what the data folder's file system has lost. `inner` is what is in use in
    the server's own btrfs, or the same as `host` if the server has none."""

    host: float
    inner: float

    def __sub__(self, other: "Bytes") -> "Bytes":
        return Bytes(self.host - other.host, self.inner - other.inner)

    def __truediv__(self, count: int) -> "Bytes":
        return Bytes(self.host / count, self.inner / count)

    def __str__(self) -> str:
        return f"{self.host:.1f} MiB (inside: {self.inner:.1f})"


def used_mib(path: Path) -> float:
    """Of the whole file system."""
    figures = output_of("stat", "--file-system", "--format=%b %f %S", path)
    blocks, free, block_size = map(int, figures.split())
    return (blocks - free) * block_size / MIB


def allocated_mib(folder: Path) -> float:
    """du fails when a file goes away under it, and its total is right all the same."""
    command = ["du", "--summarize", "--one-file-system", "--block-size=1", str(folder)]
    result = subprocess.run(command, capture_output=True, text=True)
    return int(result.stdout.split()[0]) / MIB


def machines_of(server: Server) -> Path:
    return server.state_as_seen() / "machines"


def bytes_now(server: Server) -> Bytes:
    """On ext4 other programs' files are left out. On btrfs, where files share blocks, only the
    file system's total is true, so nothing else may write to it."""
    machines = machines_of(server)
    output_of("sync", "--file-system", machines)
    if file_system_of(server.data) == "btrfs":
        used = used_mib(server.data)
        return Bytes(used, used)
    host = allocated_mib(server.data)
    if file_system_of(machines) != "btrfs":
        return Bytes(host, host)
    # The balloon fills the part of the loop file that has been given back.
    balloon_mib = (machines / "../balloon").stat().st_size / MIB
    return Bytes(host, used_mib(machines) - balloon_mib)


def bytes_settled(server: Server) -> Bytes:
    """Waits until the figures stand still. That does not cover a deletion, whose space may begin
    to come back only after half a minute."""
    last = bytes_now(server)
    while True:
        has_surplus = last.host - last.inner > LOOP_FILE_SPARE_MIB
        time.sleep(SURPLUS_KEPT_S if has_surplus else 1)
        now = bytes_now(server)
        change = now - last
        if max(abs(change.host), abs(change.inner)) < SETTLED_MIB:
            return now
        last = now
