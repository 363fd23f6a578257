"""A data folder's way into the loop file."""

import itertools
import json
import shutil
import signal
from pathlib import Path

import pytest
from crashes import CrashPlan
from durable import MIB, assert_no_orphans, filled, mark, marks, mounted, revive
from harness import ROOT, Server, airlock, eventually, tool, vmm_pid
from loop_files import devices_of, tree_of

FIRST_RELEASE = Path(__file__).parents[1] / "recovery/releases/0.1.0.tar.xz"


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    with mounted(tmp_path_factory.mktemp("ext4"), "ext4", gib=8) as made:
        yield made


@pytest.fixture
def server(volume, tmp_path):
    with Server(tmp_path, volume.path / "data") as own:
        yield own
    shutil.rmtree(own.data)


def try_to_start(server, *flags, env=None):
    """The master key is read right after the move, and this one is missing."""
    result = airlock(*server.command("--master-key", "/absent", *flags), env=env)
    assert result.returncode in (1, -signal.SIGKILL)
    return result.stderr.decode()


def unpack_release(server):
    shutil.rmtree(server.data, ignore_errors=True)
    server.data.mkdir()
    tool("tar", "-xf", FIRST_RELEASE, "-C", server.data)
    (disk,) = server.state.glob("snapshots/*/disk")
    (server.state / "artifacts/second-name").hardlink_to(disk)
    assert "/absent" in try_to_start(server, "--storage", "plain")
    return tree_of(server.state)


def without_owners(tree):
    """Each start may claim another range of users."""
    return {name: (size, *rest) for name, (size, _, *rest) in tree.items()}


def test_a_move_that_is_killed_at_any_step_is_repeated(server, tmp_path):
    plan, calls = CrashPlan(tmp_path), set()
    for step in itertools.count(1):
        before = unpack_release(server)
        plan.arm(step)
        try_to_start(server, env=plan.env)
        assert "/absent" in try_to_start(server)
        server.mount_loop_file()
        assert without_owners(tree_of(server.state)) == without_owners(before), step
        assert (server.state / "machines").is_symlink()
        assert not (server.state / "outside").exists()
        server.unmount_loop_file()
        eventually(lambda: not devices_of(server))
        if not plan.fatal_call():
            break
        calls.add(plan.fatal_call())
    assert calls >= {"fsync", "syncfs", "rename", "symlink", "after unlink"}
    server.loop_file.unlink()  # its sandbox is another organisation's


def test_without_room_nothing_changes(volume, server):
    before = unpack_release(server)
    names = sorted(server.data.rglob("*"))
    with filled(volume, leaving=1536 * MIB):
        assert "MiB of free disk, and there are" in try_to_start(server, "--storage", "loop")
        said = try_to_start(server)
    assert "will copy its whole sandbox" in said
    assert "/absent" in said
    assert sorted(server.data.rglob("*")) == names
    assert without_owners(tree_of(server.state)) == without_owners(before)

    flags = ["--data-dir", server.data, "--guest-dir", ROOT / "build/guest"]
    checks = json.loads(airlock("doctor", "--json", *flags).stdout)["checks"]
    (clones,) = [check for check in checks if check["check"] == "clones"]
    assert clones["status"] == "note"
    assert "as much time and room as its sandbox holds" in clones["detail"]
    shutil.rmtree(server.state)


def test_running_sandboxes_run_on_and_follow_when_they_rest(server):
    api = server.start("--storage", "plain").api
    running = mark(api.create(), 1)
    old = running.snapshot()
    suspended, rolled_back, doomed = running.fork(3)
    suspended.do("suspend")
    pid = vmm_pid(mark(running, 2).id)

    server.restart()
    outside = server.state / "outside"
    assert [each.name for each in outside.iterdir()] == ["machines"]
    assert (vmm_pid(running.id), marks(running)) == (pid, (2, 2))
    assert marks(revive(suspended)) == (1, 1)
    assert marks(running.fork()[0]) == (2, 2)
    mark(rolled_back, 3).rollback(old)
    assert marks(rolled_back) == (1, 1)
    doomed.delete()
    running.do("suspend")
    assert marks(running.fork()[0]) == (2, 2)
    assert [each.name for each in outside.glob("machines/*")] == [running.id]

    server.restart()
    assert not outside.exists()
    assert marks(revive(running)) == (2, 2)
    assert_no_orphans(server)
