"""Pause, suspend, stop and their opposites: all that a driver has to do."""

import hashlib
import time

import pytest
from harness import cgroups_of, eventually, vmm_pid

from client import Result, details, expect

# Holds a megabyte that exists only in its memory, and an unsynced file.
KEEPER = """
import hashlib, os, sys
secret = os.urandom(1 << 20)
note = open("/root/note", "w")
for line in sys.stdin:
    print(line, end="", file=note, flush=True)
    print(os.getpid(), hashlib.sha256(secret).hexdigest(), flush=True)
"""


def test_a_paused_sandbox_stands_still(api):
    sandbox = api.create(auto_lifecycle={})
    sandbox.do("pause", "pause")
    assert sandbox.info()["state"] == "paused"
    refusal = expect(sandbox.api.post(f"{sandbox.path}/commands", json={"command": ["true"]}), 409)
    assert details(refusal) == {
        "reason": "sandbox_not_running",
        "state": "paused",
        "wake": f"POST {sandbox.path}:wake",
    }

    def cpu_time():
        with open(f"/proc/{vmm_pid(sandbox.id)}/stat") as stat:
            return sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))

    sandbox.do("resume")
    sandbox.start("echo up; while :; do :; done")
    sandbox.do("pause")
    before = cpu_time()
    time.sleep(3)
    assert cpu_time() - before < 20
    sandbox.do("wake")
    asked = time.time()
    assert float(sandbox.sh("date +%s.%N")) > asked - 2
    eventually(lambda: cpu_time() - before > 40)


@pytest.mark.main_path
def test_processes_and_their_stream_come_through_suspends(sandbox):
    command = sandbox.command(["python3", "-c", KEEPER], interactive=True)
    with command.attach() as events:
        seen = [next(events), next(events)]
        for verbs in (
            [],
            ["suspend", "wake"],
            ["pause", "resume"],
            ["pause", "suspend", "restore"],
            ["suspend", "wake"],
        ):
            sandbox.do(*verbs[:-1])
            assert bool(cgroups_of(sandbox.id)) == ("suspend" not in verbs)
            sandbox.do(*verbs[-1:])
            expect(command.post("input", content=b"line\n"), 200)
            seen.append(next(events))
        expect(command.post("input", params={"close": True}), 200)
        result = Result([*seen, *events])
    lines = result.stdout.splitlines()
    assert (len(lines), len(set(lines)), result.exit_code) == (5, 1, 0)
    assert sandbox.sh("cat /root/note").split() == ["line"] * 5


def test_a_pause_or_suspend_in_the_middle_of_output_loses_no_byte(sandbox):
    with sandbox.command("seq 1000000").attach() as events:
        seen = []
        for event in events:
            seen.append(event)
            if len(seen) in (10, 35, 60):
                sandbox.do("pause" if len(seen) == 35 else "suspend", "wake")
    want = "".join(f"{n}\n" for n in range(1, 1000001)).encode()
    assert len(seen) > 60
    assert hashlib.sha256(Result(seen).stdout).digest() == hashlib.sha256(want).digest()


@pytest.mark.main_path
def test_stop_keeps_the_disk_and_nothing_else(sandbox):
    before = sandbox.sh("echo kept > /root/note; sleep 300 & hostname; cat /etc/machine-id")
    sandbox.do("pause", "stop")
    assert not cgroups_of(sandbox.id)
    for verb in ("pause", "suspend", "wake"):
        assert sandbox.attempt(verb)["terminal_error_code"] == "conflict"
    assert sandbox.info()["state"] == "stopped"
    sandbox.do("start")
    assert sandbox.sh("hostname; cat /etc/machine-id") == before
    assert sandbox.sh("cat /root/note; pgrep -c sleep || true").split() == ["kept", "0"]


def test_a_failed_suspend_loses_nothing_and_the_next_one_works(server, sandbox):
    command = sandbox.command(["python3", "-c", KEEPER], interactive=True)
    with command.attach() as events:
        seen = [next(events), next(events)]
        expect(command.post("input", content=b"line\n"), 200)
        seen.append(next(events))
        # The commit, the very last step of the save, finds its name taken.
        obstacle = server.state / "machines" / sandbox.id / "state"
        obstacle.symlink_to("nowhere")
        assert sandbox.attempt("suspend")["state"] == "failed"
        assert sandbox.info()["state"] == "running"
        obstacle.unlink()
        sandbox.do("suspend", "wake")
        expect(command.post("input", params={"close": True}, content=b"line\n"), 200)
        first, second = Result([*seen, *events]).stdout.splitlines()
    assert first == second


@pytest.mark.main_path
def test_operations_run_in_the_order_they_were_asked_for(sandbox):
    verbs = ["pause", "suspend", "wake", "pause"]
    accepted = [expect(sandbox.api.post(f"{sandbox.path}:{verb}"), 202) for verb in verbs]
    sandbox.delete()
    operations = [sandbox.api.get(f"/v1/operations/{a['operation_id']}").json() for a in accepted]
    assert [operation["result"]["action"] for operation in operations] == verbs
    times = [operation["completed_at"] for operation in operations]
    assert times == sorted(times)
