"""A block that changes on the device beneath btrfs never reaches a guest, and its file is named."""

import mmap
import os
import re

import pytest
from durable import mounted
from harness import Server, eventually, tool

PAGE = 4096
WORD = "doomed."
PATHS = {"memory": "/dev/shm/data", "disk": "/root/data"}


@pytest.fixture
def volume(tmp_path):
    with mounted(tmp_path, "btrfs") as made:
        yield made


@pytest.fixture
def server(volume, tmp_path):
    with Server(tmp_path, volume.path / "data") as own:
        yield own.start()


def pages_starting_with(file, start):
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as whole:
        return [
            (page, address + page - first)
            for first, last, address in extents_of(file)
            for page in range(first, last + 1)
            if whole[page * PAGE : page * PAGE + len(start)] == start
        ]


def extents_of(file):
    """The first and last page of each, and its address in btrfs, in pages."""
    listing = tool("filefrag", "-sv", f"-b{PAGE}", file).decode()
    rows = re.findall(r"(?m)^ *\d+: *(\d+)\.\. *(\d+): *(\d+)\.\.", listing)
    return [tuple(map(int, row)) for row in rows]


def rot(volume, file, start):
    """Changes, on the device, every page of the file that starts with these bytes."""
    tool("sync", "-f", volume.path)
    pages = pages_starting_with(file, start)
    assert pages
    for _, address in pages:
        places = tool("btrfs-map-logical", "-l", str(address * PAGE), volume.image).decode()
        with volume.image.open("r+b") as device:
            device.seek(int(re.search(r"physical (\d+)", places)[1]))
            assert device.read(len(start)) == start
            device.write(b"rotten")
    with file.open("rb") as opened:
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def assert_named_when_rotten(volume, server, name):
    api = server.api
    source = api.create()
    # The host may fail the pages around a bad one too, so the text lies amid data that the guest
    # does not need. Written in pieces, it has no second copy in memory that will be reused.
    head = f"head -c 64M /dev/zero > {PATHS[name]}"
    piece = f"dd of={PATHS[name]} bs=8 seek=$((8192 * 512 + n)) conv=notrunc status=none"
    source.sh(f"{head}; for n in 0 1 2 3; do echo {WORD} | {piece}; done; echo kept > /root/note")
    saved = source.snapshot()
    source.delete()
    rot(volume, server.state / "snapshots" / saved / name, f"{WORD}\n".encode() * 4)

    box = api.create(snapshot=saved)
    direct = "iflag=direct" if name == "disk" else ""
    read = f"dd if={PATHS[name]} {direct} bs=4k skip=8192 count=1 status=none"
    with box.command(read).attach() as events:
        assert "stdout" not in [event["type"] for event in events]
    eventually(lambda: box.state() == "failed")
    reason = box.info()["state_reason"]
    assert reason["code"] == "files_damaged"
    assert f"'{name}' is damaged" in reason["message"]

    # From then on, the snapshot is refused at once.
    refusal = api.operate("POST", "/v1/sandboxes", json={"snapshot": saved})["terminal_error"]
    assert saved in refusal["message"]
    assert f"'{name}' is damaged" in refusal["message"]
    box.do("start")
    assert box.sh("cat /root/note") == "kept"
    box.delete()


def test_a_sandbox_that_needs_a_rotten_block_fails_with_the_files_name(volume, server):
    for name in PATHS:
        assert_named_when_rotten(volume, server, name)
