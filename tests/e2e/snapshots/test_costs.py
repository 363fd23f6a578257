"""On btrfs, saving and restoring write and read what has changed, and lose nothing by that."""

import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from durable import MIB, delete_all, mounted
from harness import VMM, Server, tool

HELD_MIB = 48
DIGESTS = "cat /dev/shm/* | cksum; dd if=/root/data iflag=direct bs=1M status=none | cksum"
SCATTER = """
import mmap, os
data = mmap.mmap(os.open("/dev/shm/data", os.O_RDWR), 0)
for at in range(24 << 20, len(data), 8192):
    data[at] ^= 1
"""


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    with mounted(tmp_path_factory.mktemp("costs"), "btrfs") as made:
        yield made


@pytest.fixture(scope="module")
def server(volume):
    with Server(volume.path.parent, volume.path / "data") as own:
        yield own.start()


@pytest.fixture
def box(server):
    """It holds HELD_MIB in its memory, and as much on its disk."""
    made = server.api.create()
    made.sh(
        "head -c 1M /dev/urandom > /tmp/seed; "
        f"for n in $(seq {HELD_MIB}); do cat /tmp/seed; done | tee /dev/shm/data > /root/data; sync"
    )
    yield made
    delete_all(server.api)


def overwrite(box, source, mib):
    """Replaces 1 MiB of the data, both in memory and on the disk."""
    copy = f"dd if={source} bs=1M count=1 seek={mib} iflag=fullblock conv=notrunc,fsync status=none"
    box.sh(f"{copy} of=/dev/shm/data && {copy} of=/root/data")


@contextmanager
def adding_at_most(volume, mib):
    def free():
        tool("sync", "-f", volume.path)
        return volume.free()

    before = free()
    yield
    assert before - free() <= mib * MIB


@contextmanager
def reading_at_most(server, mib):
    def read():
        counts = Path(f"/proc/{server.process.pid}/io").read_text()
        return int(re.search(r"rchar: (\d+)", counts)[1])

    before = read()
    yield
    assert read() - before <= mib * MIB


@pytest.mark.main_path
def test_snapshots_forks_and_restores_cost_what_changed(volume, server, box):
    box.snapshot()
    overwrite(box, "/dev/urandom", 1)
    with adding_at_most(volume, 32):
        saved = box.snapshot()
    wanted = box.sh(DIGESTS)
    with adding_at_most(volume, 32):
        children = box.fork(2)
    overwrite(box, "/dev/urandom", 2)
    with reading_at_most(server, 16):
        box.snapshot(snapshot_type="disk")

    with reading_at_most(server, 16):
        box.rollback(saved)
        clone = server.api.create(snapshot=saved)
    with adding_at_most(volume, 32):
        box.do("suspend")
    with reading_at_most(server, 16):
        box.do("wake")
    with adding_at_most(volume, 32):
        box.snapshot()
    assert [each.sh(DIGESTS) for each in (box, clone, children[1])] == [wanted] * 3


def test_each_of_a_series_of_snapshots_holds_its_own_moment(volume, server, box):
    moments = []

    def take():
        digests = box.sh(DIGESTS)
        moments.append((box.snapshot(), digests))

    take()
    overwrite(box, "/dev/urandom", 1)
    overwrite(box, "/dev/zero", 2)
    take()

    # The pages change back, and the server that knew the last save is gone.
    overwrite(box, "/tmp/seed", 1)
    overwrite(box, "/tmp/seed", 2)
    server.restart(how=signal.SIGKILL)
    with adding_at_most(volume, 32):
        take()
    assert moments[2][1] == moments[0][1] != moments[1][1]

    # A save fails after the memory has been written.
    overwrite(box, "/dev/urandom", 3)
    disk = server.state / "machines" / box.id / "disk"
    disk.chmod(0)
    assert box.api.operate("POST", f"{box.path}/snapshots", json={})["state"] == "failed"
    disk.chmod(0o660)
    overwrite(box, "/dev/urandom", 4)
    take()

    for snapshot, digests in moments:
        # Without the caches, the checksums are compared with all of the data.
        for name in ("disk.sums", "memory.sums"):
            (server.state / "snapshots" / snapshot / name).unlink()
        box.rollback(snapshot)
        assert box.sh(DIGESTS) == digests


def test_a_change_is_found_whatever_the_files_times_and_a_plain_copy_opens(server, box):
    saved, wanted = box.snapshot(), box.sh(DIGESTS)
    for name in ("disk", "memory"):
        file = server.state / "snapshots" / saved / name
        backup, before = file.with_name("backup"), file.stat()
        tool("cp", "--reflink=never", "--preserve=mode,ownership", file, backup)
        with file.open("r+b") as opened:
            opened.write(b"overwritten")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        refusal = box.attempt("rollback", snapshot_name=saved)["terminal_error"]
        assert f"'{name}' is damaged" in refusal["message"]
        backup.rename(file)
    box.rollback(saved)
    assert box.sh(DIGESTS) == wanted
    with reading_at_most(server, 16):
        box.rollback(saved)


def memory_of(server, snapshot):
    return server.state / "snapshots" / snapshot / "memory"


@pytest.mark.skipif(VMM != "qemu", reason="Firecracker writes the pages itself")
def test_zeros_become_holes_and_scattered_pages_are_gathered(volume, server, box):
    def extents_after_a_snapshot():
        # What btrfs wrote in its latest transaction counts as still changing.
        tool("sync", "-f", volume.path)
        return int(tool("filefrag", memory_of(server, box.snapshot())).split()[-3])

    full = memory_of(server, box.snapshot()).stat().st_blocks * 512
    box.sh("dd if=/dev/zero of=/dev/shm/data bs=1M count=24 conv=notrunc status=none")
    assert memory_of(server, box.snapshot()).stat().st_blocks * 512 < full - 12 * MIB

    box.sh(["python3", "-c", SCATTER])
    wanted = box.sh(DIGESTS)
    counts = [extents_after_a_snapshot() for _ in range(5)]
    assert counts[-1] < counts[0] - 2000, counts
    box.rollback(box.snapshot())
    assert box.sh(DIGESTS) == wanted


@pytest.mark.skipif(VMM != "qemu", reason="Firecracker cannot stop a save at a limit")
def test_with_little_room_a_small_snapshot_is_taken_and_a_large_one_refused(volume, server, box):
    box.snapshot()
    tool("sync", "-f", volume.path)
    server.restart("--disk-reserve", f"{volume.free() // MIB - 120}M")
    try:
        box.snapshot()
        box.sh("for n in $(seq 64); do cat /tmp/seed; done > /dev/shm/more")
        refusal = box.api.operate("POST", f"{box.path}/snapshots", json={})
        assert refusal["terminal_error_code"] == "capacity_unavailable"
        assert "the memory that has changed" in refusal["terminal_error"]["message"]
    finally:
        server.restart()
    wanted = box.sh(DIGESTS)
    box.rollback(box.snapshot())
    assert box.sh(DIGESTS) == wanted
