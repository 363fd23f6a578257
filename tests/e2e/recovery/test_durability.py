"""Shutdowns, power cuts, damaged files and upgrades."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from durable import assert_no_orphans, cgroups_under, listed, mark, marks, mounted, revive
from egress import Plugged, policy
from harness import (
    BUILD,
    ENVIRONMENT,
    Server,
    children_of,
    eventually,
    gateway_pid,
    kill_all,
    vmm_pid,
)
from http_ends import Wire
from origins import CLIENT_FIRST, NAMELESS, echoes, talk

from client import expect


@contextmanager
def systemd_that_is(state):
    """Yields a server's variables. The daemon is not root, and cannot see into tmp_path."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        program = Path(folder, "systemctl")
        program.write_text(f"#!/bin/sh\necho {state}\nexit {int(state != 'running')}\n")
        for path in (folder, program):
            os.chmod(path, 0o755)
        yield {"PATH": f"{folder}:{ENVIRONMENT['PATH']}"}


def states_of(*boxes):
    return [box.state() for box in boxes]


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("how", "systemd"), [(signal.SIGPWR, "running"), (signal.SIGTERM, "stopping")]
)
def test_a_shutdown_suspends_and_the_next_start_wakes_those_that_ran(own_server, how, systemd):
    with systemd_that_is(systemd) as env:
        api = own_server.start(env=env).api
        boxes = running, paused, suspended = [mark(api.create(), n) for n in range(3)]
        paused.do("pause")
        suspended.do("suspend")
        own_server.stop(how)
    assert not cgroups_under(own_server)
    own_server.start_again()
    eventually(lambda: running.state() == "running")
    assert_no_orphans(own_server)
    assert states_of(paused, suspended) == ["suspended"] * 2
    assert marks(running) == (0, 0)

    # The wake was owed only once.
    running.do("suspend")
    own_server.restart()
    assert_no_orphans(own_server)
    assert states_of(*boxes) == ["suspended"] * 3
    assert [marks(revive(box)) for box in boxes] == [(0, 0), (1, 1), (2, 2)]


def test_a_stop_of_the_server_alone_suspends_nothing(own_server):
    with systemd_that_is("degraded") as env:
        box = own_server.start(env=env).api.create()
        pid = vmm_pid(box.id)
        own_server.restart()
    assert (box.state(), vmm_pid(box.id)) == ("running", pid)


def kill_every_process(server):
    pids = set(children_of(server.process.pid))
    for cgroup in cgroups_under(server):
        pids.update(map(int, (cgroup / "cgroup.procs").read_text().split()))
    server.process.kill()
    server.process.wait()
    server.process = None
    kill_all(pids)


@pytest.mark.parametrize("kind", ["ext4", pytest.param("xfs", marks=pytest.mark.slow)])
def test_a_power_cut_loses_nothing_that_was_acknowledged(tmp_path, kind):
    with mounted(tmp_path, kind) as volume, Server(tmp_path, volume.path / "data") as server:
        api = server.start().api
        running = mark(api.create(), 1)
        saved = running.snapshot()
        paused, suspended, deleted = running.fork(3)
        deleted.delete()
        mark(running, 2)
        paused.sh("echo 3 > /root/mark")
        paused.do("pause")
        mark(suspended, 4).do("suspend")
        unsynced = volume.path / "unsynced"
        unsynced.write_text("lost")

        kill_every_process(server)
        volume.lose_power(server)
        assert not unsynced.exists() or unsynced.read_text() != "lost"
        server.start_again()
        wanted = {running.id: "stopped", paused.id: "stopped", suspended.id: "suspended"}
        eventually(lambda: listed(api, "sandboxes") == wanted)
        assert_no_orphans(server)
        assert marks(revive(suspended)) == (4, 4)
        assert marks(api.create(snapshot=saved)) == (1, 1)
        assert [marks(revive(box)) for box in (running, paused)] == [(2, None), (3, None)]


def test_a_command_that_ended_while_the_daemon_was_dead_reports_it(own_server, outside, origin):
    box = own_server.start(*outside.flags).api.create(network_policy=policy(origin.address))
    origin.hold()
    get = f"curl -s http://{origin.address}/"
    tell_of_exit = f"(while kill -0 $$; do sleep 0.1; done; {get}) >/dev/null 2>&1 &"
    command = box.start(f"echo up; {get}; echo complaint >&2; {tell_of_exit} exit 7")
    first = origin.next_stream()
    own_server.stop(signal.SIGKILL)
    first.respond(b"meanwhile")
    origin.next_stream().respond(b"")
    own_server.start_again(*outside.flags)
    result = command.finish()
    assert (result.stdout, result.stderr) == (b"up\nmeanwhile", b"complaint\n")
    assert result.exit_code == 7


def flip(file, offset):
    with file.open("r+b") as opened:
        byte = os.pread(opened.fileno(), 1, offset)[0]
        os.pwrite(opened.fileno(), bytes([byte ^ 1]), offset)


def flip_early(file):
    flip(file, min(1100, file.stat().st_size // 2))


def flip_last(file):
    """In a disk, this is where a hole was."""
    flip(file, file.stat().st_size - 1)


def shorten(file):
    os.truncate(file, file.stat().st_size - 1)


def from_the_future(file):
    file.write_text(json.dumps({**json.loads(file.read_text()), "format": 999}))


HARMS = [
    (name, harm)
    for name in ("memory", "state", "disk")
    for harm in (flip_early, flip_last, shorten, Path.unlink)
]


@contextmanager
def harmed(file, harm):
    """Harms a copy, since others may share the file, and then puts the original back."""
    aside = file.rename(file.resolve().parents[2] / "aside")  # on the same file system
    try:
        subprocess.run(["cp", "-a", aside, file], check=True)
        harm(file)
        yield
    finally:
        aside.rename(file)


def assert_refused(operation, *words):
    assert operation["terminal_error_code"] == "failed_precondition", (words, operation)
    for word in words:
        assert word in operation["terminal_error"]["message"]


def uses_of(box, saved):
    """A create from the snapshot, and a rollback to it."""
    yield box.api.operate("POST", "/v1/sandboxes", json={"snapshot": saved})
    yield box.attempt("rollback", snapshot_name=saved)


@pytest.fixture
def saved(api, sandbox):
    """A snapshot with the mark 1, of a sandbox that has gone on to 2."""
    name = mark(sandbox, 1).snapshot()
    mark(sandbox, 2)
    yield name
    expect(api.request("DELETE", f"/v1/snapshots/{name}"), 204)


def test_a_damaged_snapshot_is_refused_by_name(server, sandbox, saved):
    pid = vmm_pid(sandbox.id)
    lists = [("checksums.json", Path.unlink), ("manifest.json", Path.unlink)]
    for name, harm in [*HARMS, *lists]:
        with harmed(server.state / "snapshots" / saved / name, harm):
            for operation in uses_of(sandbox, saved):
                assert_refused(operation, saved, name)
        assert (sandbox.state(), vmm_pid(sandbox.id)) == ("running", pid)
    assert marks(sandbox) == (2, 2)
    sandbox.rollback(saved)
    assert marks(sandbox) == (1, 1)


@pytest.mark.parametrize("name", ["memory", "state", "disk"])
def test_a_damaged_suspended_sandbox_is_refused_by_name(server, sandbox, name):
    mark(sandbox, 1).do("suspend")
    # Without its state it is a stopped sandbox.
    for harm in (flip_early, flip_last, shorten, *([] if name == "state" else [Path.unlink])):
        with harmed(server.state / "machines" / sandbox.id / name, harm):
            assert_refused(sandbox.attempt("wake"), sandbox.id, name)
            assert sandbox.state() == "suspended"
    assert marks(revive(sandbox)) == (1, 1)


def test_a_sandbox_whose_memory_is_damaged_still_boots_from_its_disk(server, sandbox):
    mark(sandbox, 1).do("suspend")
    flip_early(server.state / "machines" / sandbox.id / "memory")
    assert_refused(sandbox.attempt("wake"), "memory")
    sandbox.do("stop", "start")
    assert marks(sandbox) == (1, None)


def test_a_newer_format_is_refused(server, sandbox, saved):
    manifest = server.state / "snapshots" / saved / "manifest.json"
    with harmed(manifest, from_the_future):
        for operation in uses_of(sandbox, saved):
            assert_refused(operation, saved, "newer release")
    sandbox.do("suspend")
    manifest = server.state / "machines" / sandbox.id / "manifest.json"
    with harmed(manifest, from_the_future):
        assert_refused(sandbox.attempt("wake"), "newer release")
    assert marks(revive(sandbox)) == (2, 2)


def test_an_outdated_gateway_serves_on_and_is_replaced_once_idle(
    own_server, outside, origin, decoy, tmp_path
):
    for name in (
        "airlock",
        "airlock-launcher",
        "airlock-gateway",
        "airlock-fileserver",
        "airlock-imager",
        "airlock-resizer",
    ):
        shutil.copy(BUILD / name, tmp_path)
    upgraded = tmp_path / "airlock-gateway"
    with upgraded.open("ab") as file:
        file.write(b"\0")
    link = Plugged(own_server.start(*outside.flags).api, network_policy=policy(origin.address))
    old = gateway_pid(link.sandbox.id)
    with Wire(link.connect(origin.address, CLIENT_FIRST)) as lasting:
        assert echoes(lasting)
        own_server.stop()
        own_server.start_again(*outside.flags, build=tmp_path)
        assert echoes(lasting)
        link.allow(origin.address, decoy.address)
        with Wire(link.connect(decoy.address, CLIENT_FIRST)) as brief:
            assert echoes(brief)
            link.allow(origin.address)
            assert not echoes(brief)
        assert echoes(lasting)
        assert gateway_pid(link.sandbox.id) == old
    eventually(lambda: gateway_pid(link.sandbox.id) not in (None, old))
    eventually(lambda: talk(link, origin) == NAMELESS)
    program = Path(f"/proc/{gateway_pid(link.sandbox.id)}/exe")
    assert program.read_bytes() == upgraded.read_bytes()
    link.close()
