"""A sandbox keeps its id and its files, and gets another size."""

import itertools
import json
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from accounts import ORGS, new_client, new_org
from crashes import CrashPlan
from durable import mark, marks
from guest_files import Files
from harness import (
    PATIENCE,
    ROOT,
    VMM,
    Server,
    eventually,
    is_running,
    refusal,
    succeed,
    tool,
    vmm_pid,
)

from client import WAIT, expect

GIB = 1024
RELEASE = ROOT / "build/peers/release/build"
RELEASED_FOLDER = ROOT / "tests/e2e/recovery/releases/0.1.0.tar.xz"


def patch(box, restart=False, headers=WAIT, **resources):
    body = {"resources": resources, "restart": restart}
    return box.api.request("PATCH", box.path, json=body, headers=headers)


def resize(box, **change):
    operation = expect(patch(box, **change), 202)["operation"]
    assert operation["state"] == "succeeded", operation


def size(vcpu=1, memory_mib=512, disk_mib=10 * GIB):
    return {"vcpu": vcpu, "memory_mib": memory_mib, "disk_mib": disk_mib}


def without_a_boot(memory_mib):
    return memory_mib if VMM == "firecracker" else 512


def assert_has(box, wanted, pending=None):
    """Both in its record and in the guest, which loses some memory and disk to its kernel."""
    script = "nproc; free -m | awk '/Mem/ {print $2}'; df -m --output=size / | tail -1"
    vcpu, memory_mib, disk_mib = map(int, box.sh(script).split())
    assert vcpu == wanted["vcpu"]
    assert 0.85 < memory_mib / wanted["memory_mib"] <= 1
    assert 0.93 * wanted["disk_mib"] < disk_mib <= wanted["disk_mib"]
    info = box.info()
    assert (info["resolved_resources"], info["pending_resources"]) == (wanted, pending)


def assert_sound(server, box, folder):
    """The journal is replayed in a copy, and then nothing may be left to repair."""
    box.do("stop")
    copy = folder / "disk"
    tool("cp", "--sparse=always", server.state / "machines" / box.id / "disk", copy)
    tool("e2fsck", "-p", "-E", "journal_only", copy)
    check = subprocess.run(["e2fsck", "-fn", copy], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout


@pytest.mark.main_path
def test_the_disk_grows_live_and_the_rest_at_a_restart(server, sandbox):
    disk = server.state / "machines" / sandbox.id / "disk"
    pid, taken = vmm_pid(mark(sandbox, 1).id), disk.stat().st_blocks * 512
    result = succeed(server, "resize", sandbox.id, "--disk", "40G", "--cpus", "2", "-m", "768M")
    assert result.stdout.decode() == f"{sandbox.id}\n"
    assert result.stderr.decode().endswith(f"airlock resize --restart {sandbox.id}\n")
    assert_has(sandbox, size(1, without_a_boot(768), 40 * GIB), pending=size(2, 768, 40 * GIB))
    assert (marks(sandbox), vmm_pid(sandbox.id)) == ((1, 1), pid)
    assert disk.stat().st_blocks * 512 - taken < 16 << 20
    limits = Path(f"/proc/{pid}/limits").read_text().partition("Max file size")[2]
    assert int(limits.split()[0]) == 40 << 30

    # What is written after so large a file lies beyond the old end.
    sandbox.sh("fallocate -l 39000M /root/large; echo beyond >> /root/large; sync")
    read_end = "dd if=/root/large bs=1M skip=39000 iflag=direct status=none"
    sandbox.do("suspend", "wake")
    assert (sandbox.sh(read_end), marks(sandbox)) == ("beyond", (1, 1))

    assert succeed(server, "resize", "--restart", sandbox.id).stderr == b""
    assert_has(sandbox, size(2, 768, 40 * GIB))
    assert (sandbox.sh(read_end), marks(sandbox)) == ("beyond", (1, None))


def test_a_full_small_disk_grows_running_and_stopped(server, api, tmp_path):
    box = api.create(resources={"disk_mib": 64})
    fill = "fallocate -l 10G /root/$$ || head -c 8M /dev/zero >> /root/$$"
    assert b"No space" in box.run(fill).stderr
    resize(box, disk_mib=300)
    box.sh("head -c 8M /dev/urandom > /root/kept")
    digest = box.sh("md5sum /root/kept")

    assert b"No space" in box.run(fill).stderr
    box.do("stop")
    resize(box, disk_mib=2 * GIB, memory_mib=640)
    assert (box.state(), box.info()["pending_resources"]) == ("stopped", None)
    snapshot = box.snapshot(snapshot_type="disk")
    box.do("start")
    for each in (box, api.create(snapshot=snapshot)):
        assert_has(each, size(1, 640, 2 * GIB))
        assert each.sh("fallocate -l 1G /root/more; md5sum /root/kept") == digest
    assert_sound(server, box, tmp_path)


def test_forks_and_rollbacks_across_a_resize(api, sandbox):
    full, disk = mark(sandbox, 1).snapshot(), sandbox.snapshot(snapshot_type="disk")
    mark(sandbox, 2).do("suspend")
    resize(sandbox, disk_mib=20 * GIB, memory_mib=640, vcpu=2)
    grown, asked = size(1, without_a_boot(640), 20 * GIB), size(2, 640, 20 * GIB)
    assert (sandbox.state(), sandbox.info()["resolved_resources"]) == ("suspended", size())

    (child,) = sandbox.fork()
    sandbox.do("wake")
    for box in (child, sandbox):
        assert_has(box, grown, pending=asked)
        assert marks(box) == (2, 2)
    assert_has(api.create(snapshot=child.snapshot()), grown)
    assert_has(api.create(snapshot=full), size())

    sandbox.rollback(disk, auto_restart=True)
    assert_has(sandbox, asked)
    sandbox.rollback(full)
    assert_has(sandbox, grown, pending=asked)
    assert marks(sandbox) == (1, 1)


@pytest.mark.skipif(VMM != "firecracker", reason="QEMU's guests get more memory only at a start")
def test_memory_grows_live_as_far_as_there_is_room(own_server):
    api = own_server.start("--max-memory", "2300M").api
    box = mark(api.create(), 1)
    assert succeed(own_server, "resize", "-m", "769M", box.id).stderr == b""
    assert_has(box, size(memory_mib=769))
    own_server.restart("--max-memory", "2300M")
    resize(box, memory_mib=GIB)

    # The file is larger than the memory that the guest has booted with.
    box.sh("mount -t tmpfs -o size=1G none /mnt && yes | head -c 600M >/mnt/held")
    box.sh("echo end >>/mnt/held")
    box.do("suspend", "wake")
    (child,) = box.fork()
    for each in (box, child):
        assert_has(each, size(memory_mib=GIB))
        assert (each.sh("tail -c 6 /mnt/held"), marks(each)) == ("y\nend", (1, 1))

    for refused in (2 * GIB, 640):  # for lack of room, and because memory does not shrink
        resize(box, memory_mib=refused)
        assert_has(box, size(memory_mib=GIB), pending=size(memory_mib=refused))
    resize(box, restart=True)
    resize(box, memory_mib=896)
    assert_has(box, size(memory_mib=896))


def test_a_refusal_changes_nothing(server, sandbox):
    before = mark(sandbox, 1).info()
    for change, words in [
        ({"disk_mib": 10 * GIB - 1}, "a disk cannot shrink"),
        ({"memory_mib": 511}, "must be from 512"),
        ({"vcpu": 0}, "must be from 1"),
        ({"memory_mib": 2048 * GIB}, "a sandbox may have at most"),
    ]:
        assert words in expect(patch(sandbox, restart=True, **change), 400)["message"]
    assert "at least 10240" in refusal(server, "resize", "--disk", "1G", sandbox.id)
    assert "give --cpus" in refusal(server, "resize", sandbox.id)
    assert (sandbox.info(), marks(sandbox)) == (before, (1, 1))


def test_no_way_to_a_larger_size_gets_past_the_quota(api):
    org = new_org(api)
    member = new_client(api, org)
    expect(api.request("PUT", f"{ORGS}/{org}/quota", json={"max_memory_mib": 1200}), 200)
    box = mark(member.create(), 1)
    try:
        disk = box.snapshot(snapshot_type="disk", ephemeral=True)
        assert "quota" in expect(patch(box, restart=True, memory_mib=1201), 429)["message"]
        assert marks(box) == (1, 1)

        resize(box, memory_mib=1201)
        rollback = box.attempt("rollback", snapshot_name=disk, auto_restart=True)
        for operation in (rollback, box.attempt("start")):
            assert "quota" in operation["terminal_error"]["message"]
        resize(box, restart=True, memory_mib=512)

        # The child is counted at the size that its parent has when the fork is asked for.
        expect(patch(box, restart=True, headers={}, memory_mib=688), 202)
        fork = box.attempt("fork", count=1)
        assert "size has changed" in fork["terminal_error"]["message"]
        assert_has(box, size(memory_mib=688))
    finally:
        for sandbox_id in member.sandbox_ids():
            member.sandbox(sandbox_id).delete()


def test_a_restart_needs_room_only_for_the_difference(own_server):
    api = own_server.start("--max-memory", "1400M").api
    box, _ = mark(api.create(), 1), api.create()
    assert "no room" in expect(patch(box, restart=True, memory_mib=GIB), 503)["message"]
    assert marks(box) == (1, 1)

    expect(patch(box, restart=True, headers={}, memory_mib=640), 202)
    assert marks(box) == (1, None)  # the command has waited for the start
    assert_has(box, size(memory_mib=640))


def test_a_disk_of_the_first_release_grows_at_a_start(tmp_path):
    """Its template has no shell, so the disk is looked at from the host."""
    (tmp_path / "data").mkdir()
    tool("tar", "-xf", RELEASED_FOLDER, "-C", tmp_path / "data")
    notes = json.loads((tmp_path / "data/notes.json").read_text())
    with Server(tmp_path) as server:
        server.api = server.start().api.with_key(notes["key"])
        box = server.api.sandbox(notes["sandbox"])
        resize(box, restart=True, disk_mib=300)
        resize(box, disk_mib=GIB)
        assert box.info()["pending_resources"]["disk_mib"] == GIB
        resize(box, restart=True)
        assert Files(box).get("/written") == b"after it"
        Files(box).write("/new", b"x" * 1000)
        box.do("stop")
        header = tool("dumpe2fs", "-h", server.state / "machines" / box.id / "disk").decode()
        blocks = int(header.partition("Block count:")[2].split()[0])
        assert GIB - 8 <= blocks // 1024 <= GIB


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_guest_of_the_first_release_gets_its_size_at_a_restart(tmp_path):
    with Server(tmp_path) as server:
        api = server.start("--guest-dir", RELEASE / "guest", build=RELEASE).api
        box = mark(api.create(), 1)
        server.restart()
        result = succeed(server, "resize", "--disk", "40G", box.id)
        assert "40960 MiB of disk at its next start" in result.stderr.decode()
        assert_has(box, size(), pending=size(disk_mib=40 * GIB))

        resize(box, restart=True, vcpu=2)
        assert_has(box, size(2, 512, 40 * GIB))
        box.sh("fallocate -l 39000M /root/large; for n in $(seq 300); do mkdir /root/$n; done")
        assert marks(box) == (1, None)
        assert_sound(server, box, tmp_path)


def resize_through_a_crash(server, plan, box, step, **change):
    """False if the resize has fewer steps."""
    launcher, key = server.launcher_pid(), {"Idempotency-Key": uuid.uuid4().hex, **WAIT}
    plan.arm(step)
    with suppress(httpx.TransportError):
        patch(box, headers=key, **change)
    server.process.kill()
    server.process.wait()
    eventually(lambda: not is_running(launcher))
    call = plan.fatal_call()
    plan.arm(0)
    server.start_again(env=plan.env)
    resize(box, headers=key, **change)
    return bool(call)


@pytest.mark.parametrize(
    ("restart", "steps"),
    [
        pytest.param(False, [8], id="one step"),
        pytest.param(False, None, id="every step", marks=pytest.mark.slow),
        pytest.param(True, None, id="every step of a restart", marks=pytest.mark.slow),
    ],
)
@pytest.mark.timeout(3600 * PATIENCE)
def test_a_resize_outlasts_a_crash(own_server, tmp_path, restart, steps):
    plan = CrashPlan(tmp_path)
    box = mark(own_server.start(env=plan.env).api.create(), 1)
    wanted = size()
    for step in steps or itertools.count(1):
        wanted["disk_mib"] += GIB
        wanted["memory_mib"] = 640 if restart and step % 2 else 512
        has_crashed = resize_through_a_crash(own_server, plan, box, step, restart=restart, **wanted)
        assert_has(box, wanted)
        assert int(box.sh("cat /sys/block/vdc/size")) == wanted["disk_mib"] << 11
        assert marks(box) == (1, None if restart else 1)
        if not has_crashed:
            assert not steps, "the sample is past the resize's last step"
            break
    assert_sound(own_server, box, tmp_path)
