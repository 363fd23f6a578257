"""What was acknowledged outlasts the daemon."""

import os
import signal
import subprocess

import pytest
from accounts import new_key
from harness import PATIENCE, cgroups_of, eventually, is_running, vmm_pid

from client import WAIT, expect


@pytest.mark.main_path
def test_sandboxes_and_commands_outlive_a_killed_daemon(own_server):
    api = own_server.start().api
    running, paused, suspended = (api.create(name=name) for name in "abc")
    paused.do("pause")
    suspended.do("suspend")
    key = new_key(api)
    pid = vmm_pid(running.id)
    # More output than the guest keeps: it must wait for the daemon rather than drop any.
    script = "echo up; seq 1000000; exit 5"
    with own_server.spawn_cli("exec", running.id, "sh", "-c", script) as client:
        assert client.stdout.read(3) == b"up\n"
        own_server.restart(how=signal.SIGKILL)
        rest = client.stdout.read()
    assert rest == "".join(f"{n}\n" for n in range(1, 1000001)).encode()
    assert (client.returncode, vmm_pid(running.id)) == (5, pid)

    states = [box.info()["state"] for box in (running, paused, suspended)]
    assert states == ["running", "paused", "suspended"]
    assert len(api.with_key(key["secret"]).sandbox_ids()) == 3
    for box in (paused, suspended):
        box.do("wake")
        assert box.sh("echo awake") == "awake"
    assert "booted template" not in own_server.log()


@pytest.mark.main_path
def test_accepted_operations_are_finished_by_the_next_daemon(own_server):
    api = own_server.start().api
    doomed, sleeper = api.create(), api.create()
    sleeper.start("echo up; exec sleep 3000")
    replay = {"Idempotency-Key": "across a restart"}
    accepted = [
        expect(api.post(f"{sleeper.path}:suspend"), 202),
        expect(api.post(f"{sleeper.path}:wake"), 202),
        expect(api.post("/v1/sandboxes", headers=replay), 202),
        expect(api.request("DELETE", doomed.path), 202),
    ]
    own_server.restart(how=signal.SIGKILL)
    for reply in accepted:
        operation = api.get(f"/v1/operations/{reply['operation_id']}", headers=WAIT).json()
        assert operation["state"] == "succeeded", operation
    created = api.post("/v1/sandboxes", headers=replay).json()["sandbox_id"]
    assert created == accepted[2]["sandbox_id"]
    assert api.sandbox(created).sh("echo new") == "new"
    assert sleeper.sh("pgrep -c sleep") == "1"
    assert not cgroups_of(doomed.id)
    assert sorted(os.listdir(own_server.state / "machines")) == sorted([sleeper.id, created])


def test_a_vmm_that_died_unwatched_leaves_a_stopped_sandbox(own_server):
    box = own_server.start().api.create()
    box.sh("echo kept > /root/note; sync")
    pid = vmm_pid(box.id)
    own_server.stop()
    assert "1 sandboxes run on" in own_server.log()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_running(pid))
    box = own_server.start().api.sandbox(box.id)
    assert (box.state(), box.info()["state_reason"]["code"]) == ("stopped", "vmm_lost")
    assert not cgroups_of(box.id)
    box.do("start")
    assert box.sh("cat /root/note") == "kept"


def test_a_guest_that_has_not_taken_its_identity_gets_no_command(own_server):
    api = own_server.start().api
    box = api.create()
    # The agent in this snapshot cannot write its host name.
    box.sh("prlimit --pid 1 --fsize=0:unlimited")
    saved = box.snapshot()
    failure = box.attempt("rollback", snapshot_name=saved)
    assert "time and entropy" in failure["terminal_error"]["message"]
    for _ in range(2):
        assert (box.state(), box.info()["state_reason"]["code"]) == ("paused", "rollback_failed")
        assert box.attempt("resume")["state"] == "failed"
        with box.command("true").open() as response:
            assert (response.status_code, b"did not wake" in response.read()) == (409, True)
        own_server.restart()


def test_the_daemon_does_not_go_on_without_its_launcher(own_server):
    own_server.start()
    os.kill(own_server.launcher_pid(), signal.SIGKILL)
    status, own_server.process = own_server.process.wait(30 * PATIENCE), None
    assert status == 1
    assert "the launcher has exited" in own_server.log()
    own_server.start()


def test_an_acknowledgement_follows_a_sync(own_server, tmp_path):
    api = own_server.start().api
    api.sandbox_ids()
    trace = tmp_path / "trace"
    calls = "trace=fsync,fdatasync,recvfrom,sendto"
    command = ["strace", "-fy", "-o", trace, "-e", calls, "-p", str(own_server.process.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
        assert b"attached" in tracer.stderr.readline()
        expect(api.post("/v1/sandboxes"), 202)
        tracer.terminate()
    during = trace.read_text().partition("POST /v1/sandboxes")[2].partition("HTTP/1.1 202")
    assert during[1]
    assert "airlock.db-wal>" in during[0]


def test_a_database_from_a_newer_release_is_refused(own_server):
    own_server.start().stop()
    own_server.sql("INSERT INTO migrations VALUES (999)")
    try:
        assert "from a newer release" in own_server.refusal()
    finally:
        own_server.sql("DELETE FROM migrations WHERE version = 999")
