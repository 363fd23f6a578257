"""fork, snapshot, rollback, stats and events; --snapshot and the idle flags."""

import json
import uuid

import pytest
from harness import PATIENCE, eventually, succeed


@pytest.fixture
def say(server, api):
    """Runs the CLI, which has to succeed, and returns its output."""

    def run(*arguments):
        return succeed(server, *arguments).stdout.decode().strip()

    return run


@pytest.mark.main_path
def test_fork_and_resume(say, api, sandbox):
    sandbox.sh("echo kept > /dev/shm/note")
    children = [say("fork", sandbox.id), *say("fork", "-n", "2", sandbox.id).splitlines()]
    assert [say("exec", child, "cat", "/dev/shm/note") for child in set(children)] == ["kept"] * 3
    assert json.loads(say("fork", "--json", sandbox.id)) == api.sandbox_ids()[:1]
    sandbox.do("pause")
    assert (say("resume", sandbox.id), sandbox.state()) == (sandbox.id, "running")


@pytest.mark.main_path
def test_snapshots_are_made_listed_used_and_removed(say, api, sandbox):
    label = uuid.uuid4().hex
    sandbox.sh("echo then > /dev/shm/note")
    full = say("snapshot", "create", sandbox.id, label)
    disk = say("snapshot", "create", "--disk", sandbox.id)
    foreign = json.loads(say("snapshot", "create", "--json", "--disk", api.create().id))["id"]
    listed = json.loads(say("snapshot", "ls", "--json", sandbox.id))
    assert [(each["id"], each["snapshot_type"], each["label"]) for each in listed] == [
        (disk, "disk", None),
        (full, "full", label),
    ]
    rows = [line.split() for line in say("snapshot", "ls").splitlines()[1:4]]
    assert [row[0] for row in rows] == [foreign, disk, full]
    assert {label, "full"} <= set(rows[2])

    sandbox.sh("echo later > /dev/shm/note")
    assert say("run", "--snapshot", label, "cat", "/dev/shm/note") == "then"
    assert api.sandbox(say("create", "--snapshot", full)).sh("cat /dev/shm/note") == "then"
    sandbox.do("stop")
    say("rollback", sandbox.id, label)
    assert (sandbox.state(), sandbox.sh("cat /dev/shm/note")) == ("running", "then")
    assert json.loads(say("rollback", "--json", sandbox.id, full)) == [sandbox.id]

    assert say("snapshot", "rm", label, disk, foreign).split() == [full, disk, foreign]
    assert not {full, disk, foreign} & set(api.snapshot_ids())


def test_a_schedule_is_set_and_ended(say, api, sandbox):
    say("snapshot", "schedule", "--every", f"{PATIENCE}s", "--keep", "1", "--full", sandbox.id)
    (first, *_) = eventually(lambda: api.snapshot_ids(sandbox.path))
    eventually(lambda: first not in api.snapshot_ids(sandbox.path))
    assert json.loads(say("snapshot", "schedule", "--json", "--off", sandbox.id)) == [sandbox.id]
    (kept,) = json.loads(say("snapshot", "ls", "--json", sandbox.id))
    assert (kept["snapshot_type"], kept["retention_tier"]) == ("full", "periodic")
    assert "disable" in say("events", sandbox.id)


def test_idle_flags(say, api):
    info = api.sandbox(say("create", "--idle-timeout", "10m", "--idle-action", "delete")).info()
    assert (info["idle_timeout"], info["idle_action"]) == ("600s", "delete")
    assert say("run", "--rm=false", "--idle-timeout", f"{PATIENCE}s", "echo", "ran") == "ran"
    eventually(lambda: api.sandbox(api.sandbox_ids()[0]).state() == "suspended")


def test_stats(say, sandbox):
    stats = json.loads(say("stats", "--json", sandbox.id))
    assert (stats["sandbox_id"], stats["memory_current"] > 0) == (sandbox.id, True)
    assert "memory" in say("stats", sandbox.id).lower()


def test_events_are_listed_or_followed_until_the_delete(server, say, sandbox):
    pause = sandbox.attempt("pause")["id"]
    assert "pause" in say("events", sandbox.id).splitlines()[-1]
    so_far = say("events", "--json", sandbox.id).splitlines()
    last = json.loads(so_far[-1])
    assert (last["operation_id"], last["event_type"]) == (pause, "operation.completed")
    with server.spawn_cli("events", "-f", "--json", sandbox.id, text=True) as follower:
        assert [follower.stdout.readline().strip() for _ in so_far] == so_far
        delete = sandbox.api.operate("DELETE", sandbox.path)["id"]
        assert [json.loads(line)["operation_id"] for line in follower.stdout] == [delete] * 3
    assert follower.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("fork -n 101 BOX", "100"),
        ("fork absent", "no such sandbox: absent"),
        ("rollback BOX", "missing"),
        ("rollback BOX absent", "absent"),
        ("snapshot rm absent", "absent"),
        ("snapshot schedule --every never BOX", "such as"),
        ("create --snapshot absent", "absent"),
        ("create --idle-timeout 1h --idle-action dance", "suspend"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(server, shared_sandbox, arguments, complaint):
    before = server.api.sandbox_ids()
    result = server.cli(*arguments.replace("BOX", shared_sandbox.id).split())
    assert (result.returncode != 0, result.stdout) == (True, b"")
    assert complaint in result.stderr.decode()
    assert server.api.sandbox_ids() == before
