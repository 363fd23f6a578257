"""Marks that show what a sandbox has kept, a search for orphans, and file systems to ruin."""

import errno
import fcntl
import os
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import cgroups_matching, eventually

from client import expect

FIRST_UID, UIDS_PER_SERVER = 0x70000000, 0x10000
MIB = 1 << 20
LOOP_MAJOR = 7
FS_IOC_SHUTDOWN, WITHOUT_FLUSH = 0x8004587D, 2
MKFS = {"btrfs": ["-m", "single"], "xfs": [], "ext4": ["-m", "0"]}


def mark(box, number):
    """Puts the number in a file, and in the memory of a process."""
    box.sh(
        f"echo {number} > /root/mark; sync; pkill -x sleep; sleep 99d {number} >/dev/null 2>&1 & "
        f"until pgrep -fx 'sleep 99d {number}'; do :; done"
    )
    return box


def marks(box):
    """(disk, memory). The read is direct, or restored memory could hide a wrong disk."""
    script = "dd if=/root/mark iflag=direct bs=4k status=none && { pgrep -af '^sleep 99d' || :; }"
    disk, *process = box.sh(script).split()
    return int(disk), int(process[-1]) if process else None


def revive(box):
    box.do("start" if box.state() == "stopped" else "wake")
    return box


def listed(api, what):
    """The state of each of the sandboxes or snapshots."""
    page = expect(api.get(f"/v1/{what}?limit=1000"), 200)
    return {item["id"]: item["state"] for item in page["data"]}


def delete_all(api):
    for sandbox_id in api.sandbox_ids():
        api.sandbox(sandbox_id).delete()
    for snapshot_id in listed(api, "snapshots"):
        expect(api.request("DELETE", f"/v1/snapshots/{snapshot_id}"), 204)


def cgroups_under(server):
    slot = (server.state.stat().st_uid - FIRST_UID) // UIDS_PER_SERVER
    return cgroups_matching(f"airlock-{slot}/*/")


def assert_no_orphans(server, checkpoints=0):
    def check():
        states, snapshots = listed(server.api, "sandboxes"), listed(server.api, "snapshots")
        assert set(states.values()) <= {"running", "paused", "suspended", "stopped", "failed"}
        assert set(snapshots.values()) <= {"ready", "failed"}
        cells = {name.partition(".")[0] for name in {path.name for path in cgroups_under(server)}}
        assert cells == {box for box in states if states[box] in ("running", "paused")}
        machines = set(os.listdir(server.state / "machines"))
        assert {box for box in states if states[box] != "failed"} <= machines <= set(states)
        folders = {path.name for path in server.state.glob("snapshots/*")}
        ready = {name for name in snapshots if snapshots[name] == "ready"}
        assert ready <= folders
        assert len(folders - ready) == checkpoints, folders - ready

    def passes():
        try:
            check()
        except AssertionError:
            return False
        return True

    # Tidying up may follow the end of an operation.
    try:
        eventually(passes, 10)
    except AssertionError:
        check()


class Volume:
    """A file system in an image, mounted at `path`."""

    def __init__(self, folder, kind):
        self.kind, self.image, self.path = kind, folder / "image", folder / "mount"
        self.settle = lambda: None  # waits until no room is about to come free

    def mount(self):
        subprocess.run(["mount", "-t", self.kind, "-o", "loop", self.image, self.path], check=True)

    def unmount(self):
        """The loop device goes with it. Processes that have just ended may still hold it."""
        eventually(lambda: subprocess.run(["umount", self.path]).returncode == 0)

    def free(self):
        status = os.statvfs(self.path)
        return status.f_bavail * status.f_frsize

    def lose_power(self, server):
        """Drops all that has not reached the image, as xfstests does."""
        fd = os.open(self.path, os.O_RDONLY)
        try:
            assert os.path.ismount(self.path)
            assert os.major(os.fstat(fd).st_dev) == LOOP_MAJOR
            fcntl.ioctl(fd, FS_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSH))
        finally:
            os.close(fd)
        server.unmount_loop_file()
        self.unmount()
        self.mount()


@contextmanager
def mounted(folder, kind, gib=6):
    if not os.path.exists("/dev/loop-control"):
        pytest.skip("the kernel has no loop devices")
    volume = Volume(folder, kind)
    volume.path.mkdir()
    with volume.image.open("wb") as image:
        image.truncate(gib << 30)
    try:
        subprocess.run([f"mkfs.{kind}", "-q", *MKFS[kind], volume.image], check=True)
        try:
            volume.mount()
        except subprocess.CalledProcessError:
            # Only a mount loads the module, so the list says nothing before one.
            if kind not in Path("/proc/filesystems").read_text().split():
                pytest.skip(f"the kernel has no {kind}")
            raise
        try:
            yield volume
        finally:
            volume.unmount()
    finally:
        volume.image.unlink()


@contextmanager
def filled(volume, leaving):
    """Allocates rather than writes, so the image stays sparse."""
    ballast = volume.path / "ballast"
    volume.settle()
    try:
        with ballast.open("wb") as file:
            subprocess.run(["sync", "-f", ballast], check=True)
            size = 256 * MIB
            while size >= 4096:
                try:
                    if leaving and volume.free() - size < leaving:
                        size //= 2
                    else:
                        os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    size //= 2
        # The server may have given up some room of its own.
        assert volume.free() < leaving + 64 * MIB
        yield
    finally:
        ballast.unlink()
        # btrfs and XFS give the space back later.
        subprocess.run(["sync", "-f", volume.path], check=True)
        eventually(lambda: volume.free() > 1536 * MIB)
