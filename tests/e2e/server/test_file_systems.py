"""Clones and the disk reserve, with the data folder on real file systems."""

import json
import re
import signal
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager

import pytest
from durable import assert_no_orphans, delete_all, filled, listed, mark, marks, mounted
from harness import ROOT, Server, airlock, eventually, vmm_pid
from loop_files import settled

from client import WAIT, expect

MIB = 1 << 20
RESERVE = 512 * MIB
DIGEST = "dd if=/root/data iflag=direct bs=1M status=none | md5sum"


@pytest.fixture(scope="module", params=["btrfs", "xfs", "ext4", "loop"])
def storage(request):
    """The last is ext4 with a loop file, and "ext4" is without one."""
    return request.param


@pytest.fixture(scope="module")
def volume(storage, tmp_path_factory):
    kind = "ext4" if storage == "loop" else storage
    with mounted(tmp_path_factory.mktemp(storage), kind) as made:
        yield made


@pytest.fixture(scope="module")
def server(storage, volume):
    with Server(volume.path.parent, volume.path / "data") as own:
        if storage == "loop":
            volume.settle = lambda: settled(own)
        choice = "plain" if storage == "ext4" else "auto"
        yield own.start("--disk-reserve", f"{RESERVE // MIB}M", "--storage", choice)


@pytest.fixture
def api(server):
    yield server.api
    delete_all(server.api)
    assert_no_orphans(server)


def shared_bytes(file):
    extents = subprocess.check_output(["filefrag", "-sv", "-b1024", file], text=True)
    return 1024 * sum(map(int, re.findall(r"(?m)^ *\d+:[^:]+:[^:]+: *(\d+):.*shared", extents)))


def test_doctor_says_how_disks_are_cloned(storage, server):
    flags = ["--data-dir", server.data, "--guest-dir", ROOT / "build/guest"]
    checks = json.loads(airlock("doctor", "--json", *flags).stdout)["checks"]
    (detail,) = [check["detail"] for check in checks if check["check"] == "clones"]
    assert ("sparse" if storage == "ext4" else "reflink") in detail
    assert storage == "ext4" or "sparse" not in detail
    assert ("in the loop file" in detail) == (storage == "loop")


def test_clones_are_reflinks_or_else_sparse_and_go_their_own_ways(storage, server, sandbox):
    digest = sandbox.sh(f"head -c 16M /dev/urandom > /root/data; sync; {DIGEST}")
    saved = sandbox.snapshot()
    (child,) = sandbox.fork()
    clone = sandbox.api.create(snapshot=saved)
    for folder in (f"snapshots/{saved}", f"machines/{child.id}", f"machines/{clone.id}"):
        disk = server.state / folder / "disk"
        assert 16 * MIB <= disk.stat().st_blocks * 512 < disk.stat().st_size / 4
        assert (shared_bytes(disk) >= 16 * MIB) == (storage != "ext4")
    overwrite = "dd if=/dev/zero of=/root/data bs=1M count=4 conv=notrunc,fsync status=none"
    assert sandbox.sh(f"{overwrite}; {DIGEST}") != digest
    assert child.sh(f"{DIGEST}; {overwrite}") == digest
    assert clone.sh(DIGEST) == digest


def assert_nothing_new_is_taken(box, saved):
    before = listed(box.api, "sandboxes"), listed(box.api, "snapshots")
    for path, body in [
        ("/v1/sandboxes", {}),
        ("/v1/sandboxes", {"snapshot": saved}),
        (f"{box.path}:fork", {"count": 1}),
        (f"{box.path}/snapshots", {}),
        (f"{box.path}/snapshots", {"snapshot_type": "disk"}),
    ]:
        expect(box.api.post(path, json=body), 503)
    assert (listed(box.api, "sandboxes"), listed(box.api, "snapshots")) == before


def test_below_the_reserve_nothing_may_grow(volume, api):
    quiet, growing, doomed = mark(api.create(), 1), api.create(), api.create()
    saved = quiet.snapshot(snapshot_type="disk")
    append = "dd if=/dev/urandom of=/root/data bs=1M count=1 oflag=append conv=notrunc,fsync"
    with filled(volume, leaving=RESERVE // 2):
        assert_nothing_new_is_taken(quiet, saved)
        grow = f"until [ -e /root/enough ]; do sleep 0.2; {append}; done 2>/dev/null"
        growing.start(f"echo up; {grow}")
        eventually(lambda: growing.state() == "paused")
        assert growing.info()["state_reason"]["code"] == "low_disk"
        assert quiet.state() == "running"
        doomed.delete()
        expect(api.request("DELETE", f"/v1/snapshots/{saved}"), 204)
        assert set(api.sandbox_ids()) == {quiet.id, growing.id}
    eventually(lambda: growing.state() == "running")
    assert growing.info()["state_reason"] is None
    growing.sh("touch /root/enough")
    assert marks(quiet.fork()[0]) == (1, 1)


@contextmanager
def filled_at_once(volume, server):
    """The server gets no warning, and the filling does not go on into the room that it gives up."""
    with ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)
        try:
            stack.enter_context(filled(volume, leaving=0))
            time.sleep(1)  # for guests to run into it
        finally:
            server.process.send_signal(signal.SIGCONT)
        yield


def test_a_guest_that_writes_to_a_full_disk_waits_and_loses_nothing(volume, server, sandbox):
    write = "head -c 256K /dev/urandom | tee $n | md5sum | sed s/-/$n/ >> sums; sync $n"
    loop = f"n=0; until [ -e /dev/shm/enough ]; do n=$((n + 1)); {write}; done"
    writer = sandbox.start(f"set -e; mkdir /root/new; cd /root/new; echo up; {loop}; echo $n")
    with sandbox.api.follow(f"{sandbox.path}/lifecycle-events") as events:
        with filled_at_once(volume, server):
            pause = next(data["event"] for _, name, data in events if name == "operation.failed")
        assert (pause["sandbox_state"], pause["error_code"]) == ("paused", "capacity_unavailable")
        assert "the host's disk is low" in pause["message"]
        resume = next(data["event"] for _, name, data in events if name == "operation.completed")
        assert (resume["kind"], resume["automatic"]) == ("resume_sandbox", True)
    sandbox.sh("touch /dev/shm/enough")
    result = writer.finish()
    assert (result.exit_code, result.stderr) == (0, b"")
    assert "EXT4-fs error" not in sandbox.sh("sync; echo 3 > /proc/sys/vm/drop_caches; dmesg")
    checked = sandbox.sh("cd /root/new; md5sum -c sums").splitlines()
    assert len(checked) == int(result.stdout.split()[-1])


def test_the_database_is_read_on_a_full_disk_after_a_write_back(volume, server, api):
    """After a commit, SQLite's next reader would store a read mark in the mapped WAL index. Once
    that page has been written back, btrfs needs room for the store, or else sends SIGBUS."""
    before, ballast = api.sandbox_ids(), server.state / "ballast"
    eventually(ballast.exists)
    with ExitStack() as stack:
        stack.enter_context(ballast.open())  # so that deleting it makes no room
        db = stack.enter_context(closing(sqlite3.connect(server.state / "airlock.db")))
        db.execute("UPDATE api_keys SET name = name || '.'")
        server.process.send_signal(signal.SIGSTOP)
        try:
            db.commit()
            stack.enter_context(filled(volume, leaving=0))
            subprocess.run(["sync", "-f", volume.path], check=True)
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert api.sandbox_ids() == before
        eventually(lambda: not ballast.exists())
        expect(api.post("/v1/sandboxes", json={}), 503)
        assert api.sandbox_ids() == before
    assert server.sql("PRAGMA integrity_check") == [("ok",)]
    eventually(lambda: api.post("/v1/sandboxes", json={}, headers=WAIT).status_code == 202)


def test_what_will_write_claims_its_room_first(storage, volume, api):
    if storage != "ext4":
        pytest.skip("a reflink takes no room")
    boxes = [api.create() for _ in range(3)]
    for box in boxes:
        box.sh("dd if=/dev/zero of=/root/data bs=1M count=100 oflag=direct status=none")
    with filled(volume, leaving=RESERVE + 160 * MIB):
        disk = {"snapshot_type": "disk"}
        asked = [expect(api.post(f"{box.path}/snapshots", json=disk), 202) for box in boxes]
        codes = [api.operation(each["operation_id"])["terminal_error_code"] for each in asked]
        assert sorted(map(str, codes)) == ["None", *["capacity_unavailable"] * 2]
        assert volume.free() >= RESERVE

    parent = boxes[0]
    parent.do("suspend")
    with filled(volume, leaving=RESERVE + 400 * MIB):
        error = expect(api.post(f"{parent.path}:fork", json={"count": 4}), 503)
        assert "no room for the fork" in error["message"]
        assert set(api.sandbox_ids()) == {box.id for box in boxes}
        assert len(parent.fork(2)) == 2


def test_a_label_means_its_failed_snapshot_and_not_an_older_one(volume, api, sandbox):
    if volume.kind == "btrfs":
        pytest.skip("btrfs cannot be filled to a chosen level just above the reserve")
    good = sandbox.snapshot(label="point", snapshot_type="disk")
    sandbox.sh("yes | head -c 200M > /dev/shm/data")  # more than a snapshot may add there
    with filled(volume, leaving=RESERVE + 300 * MIB):
        failed = api.operate("POST", f"{sandbox.path}/snapshots", json={"label": "point"})
    assert failed["state"] == "failed"
    expect(api.post(f"{sandbox.path}:rollback", json={"snapshot_name": "point"}), 412)
    expect(api.request("DELETE", f"{sandbox.path}/snapshots/point"), 204)
    assert api.snapshot_ids(sandbox.path) == [good]
    expect(api.request("DELETE", f"{sandbox.path}/snapshots/point"), 204)


def test_changes_are_recorded_on_a_disk_that_is_kept_full(volume, server, sandbox):
    if volume.kind != "ext4":
        pytest.skip("only ext4 needs no further block to write into those that a file has")
    with filled_at_once(volume, server):
        eventually(lambda: not (server.state / "ballast").exists() and volume.free() > 8 * MIB)
        more = volume.path / "more"
        try:
            subprocess.run(["dd", "if=/dev/zero", f"of={more}", "bs=4K"], capture_output=True)
            assert volume.free() < MIB
            for number in range(40):
                metadata = {"metadata": {"number": number}}
                assert sandbox.api.operate("PATCH", sandbox.path, json=metadata)["completed_at"]
            assert sandbox.info()["metadata"] == {"number": 39}
        finally:
            more.unlink()


def test_on_a_full_disk_a_suspend_fails_and_the_sandbox_runs_on(volume, sandbox):
    pid = vmm_pid(mark(sandbox, 1).id)
    with filled(volume, leaving=RESERVE + 64 * MIB):
        assert sandbox.attempt("suspend")["state"] == "failed"
        assert (sandbox.state(), vmm_pid(sandbox.id)) == ("running", pid)
        assert marks(sandbox) == (1, 1)
    sandbox.do("suspend", "wake")
    assert marks(sandbox) == (1, 1)


def test_with_no_block_left_listing_and_deleting_work(volume, server, api):
    kept, doomed = mark(api.create(), 1), api.create()
    saved = kept.snapshot(snapshot_type="disk")
    doomed.do("suspend")
    with ExitStack() as stack:
        # Or the filling could go on into the room that the server gives up.
        server.process.send_signal(signal.SIGSTOP)
        try:
            stack.enter_context(filled(volume, leaving=0))
        finally:
            server.process.send_signal(signal.SIGCONT)
        eventually(lambda: not (server.state / "ballast").exists() or volume.free() > 8 * MIB)
        assert_nothing_new_is_taken(kept, saved)
        # There may be no room even to record it.
        reply = api.post(f"{kept.path}:suspend", headers=WAIT)
        assert reply.status_code == 503 or expect(reply, 202)["operation"]["state"] == "failed"
        assert listed(api, "sandboxes") == {kept.id: "running", doomed.id: "suspended"}
        eventually(lambda: api.request("DELETE", f"/v1/snapshots/{saved}").status_code == 204)
        doomed.delete()
        assert (api.sandbox_ids(), listed(api, "snapshots")) == ([kept.id], {})
    kept.do("suspend", "wake")
    assert marks(kept) == (1, 1)
