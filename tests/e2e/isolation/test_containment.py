"""A sandbox that runs wild keeps its agent, and its neighbours notice nothing."""

import pytest
from harness import eventually, vmm_pid

from client import expect

# Each process forks for as long as it can, and goes on trying when it cannot.
FORK_BOMB = "$| = 1; while (1) { defined fork or do { print qq(full\\n) unless $n++; sleep 1 } }"
MEMORY_HOG = "hoard = []\nwhile True: hoard.append(bytearray(b'x') * (16 << 20))"

# Leaves so many KiB for the page cache, then reads more than fits there for so many seconds.
CACHE_SQUEEZER = """
import os, sys, time
def room():
    def read(name):
        return open("/sys/fs/cgroup/commands/memory." + name).read().split()
    stat = dict(zip(*[iter(read("stat"))] * 2))
    cache = sum(int(stat[name]) for name in ("active_file", "inactive_file", "slab_reclaimable"))
    return int(read("max")[0]) - int(read("current")[0]) + cache
hoard, left = [], int(sys.argv[1]) << 10
while (spare := room() - left) > 0:
    hoard.append(b"x" * max(spare // 2, 1 << 17))
disk, end = os.open("/dev/vda", os.O_RDONLY), time.monotonic() + int(sys.argv[2])
while time.monotonic() < end:
    for block in range(1024):
        os.pread(disk, 1 << 15, block << 15)
"""


@pytest.fixture(autouse=True)
def neighbour(shared_sandbox):
    pid = vmm_pid(shared_sandbox.id)
    yield shared_sandbox
    assert shared_sandbox.sh("echo fine > /root/note; cat /root/note") == "fine"
    assert vmm_pid(shared_sandbox.id) == pid


def test_a_fork_bomb(sandbox, neighbour):
    bomb = sandbox.start(["perl", "-e", FORK_BOMB])
    assert neighbour.sh("echo fine") == "fine"
    assert len(expect(sandbox.api.get(f"{sandbox.path}/processes"), 200)["data"]) == 1
    assert int(sandbox.sh("cat /sys/fs/cgroup/commands/pids.current")) > 500
    expect(bomb.post("kill"), 200)
    eventually(lambda: int(sandbox.sh("cat /sys/fs/cgroup/commands/pids.current")) < 5)


def test_a_memory_hog_is_killed_and_told_so(sandbox):
    bystander = sandbox.start("echo up; exec sleep 3000")
    hog = sandbox.command(["python3", "-c", MEMORY_HOG])
    exited = hog.finish().only("process_exited")
    assert (exited["exit_code"], exited["oom_killed"]) == (137, True)
    assert expect(sandbox.api.get(hog.path), 200)["oom_killed"]
    assert "state" not in expect(sandbox.api.get(bystander.path), 200)
    assert not sandbox.run("exit 137").only("process_exited")["oom_killed"]


def test_a_hog_that_leaves_no_room_for_its_own_code_is_killed_too(sandbox):
    bystander = sandbox.start("echo up; exec sleep 3000")
    exited = sandbox.run(["python3", "-c", CACHE_SQUEEZER, "1024", "60"]).only("process_exited")
    assert (exited["exit_code"], exited["oom_killed"]) == (137, True)
    assert sandbox.sh("sleep 3; grep -w oom_kill /proc/vmstat") == "oom_kill 1"
    assert "state" not in expect(sandbox.api.get(bystander.path), 200)


def test_reading_more_than_fits_in_memory_gets_nothing_killed(sandbox):
    sandbox.sh(["python3", "-c", CACHE_SQUEEZER, "8192", "4"])
    events = sandbox.sh("cat /sys/fs/cgroup/commands/memory.events").splitlines()
    assert "max 0" not in events
    assert "oom_kill 0" in events


def test_a_full_disk(server, api):
    box = api.create(resources={"disk_mib": 64})
    result = box.run("cat /dev/zero > /root/big; sync")
    assert b"No space left on device" in result.stderr
    assert (server.state / "machines" / box.id / "disk").stat().st_blocks * 512 <= 65 * 2**20
    assert box.sh("rm /root/big; echo again > /root/small; cat /root/small") == "again"


def test_a_guest_that_crashes_fails_alone_and_keeps_its_disk(sandbox):
    sandbox.sh("echo kept > /root/note; sync")
    result = sandbox.run("echo c > /proc/sysrq-trigger")
    assert result.types[-2:] == ["error", "closed"]
    info = sandbox.info()
    assert (info["state"], info["failure_code"]) == ("failed", "runtime_failure")
    sandbox.do("start")
    assert sandbox.sh("cat /root/note") == "kept"


@pytest.mark.main_path
def test_by_default_a_guest_reaches_no_network(server, sandbox, origin):
    for url in (f"http://{origin.address}/", f"http://169.254.0.22:{server.port}/healthz"):
        assert "not allowed by the sandbox's network policy" in sandbox.sh(["curl", "-sS", url])
    assert sandbox.run(["curl", f"http://127.0.0.1:{server.port}/healthz"]).exit_code == 7
    assert origin.connections == []
