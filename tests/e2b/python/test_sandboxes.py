import datetime

import pytest
from e2b import NotFoundException, Sandbox, SandboxException, SandboxQuery, SandboxState
from helpers import eventually, every, serve_in, sh, unique, visit


def state_of(sandbox):
    return sandbox.get_info().state


def test_create_describe_connect_and_kill(create):
    sandbox = create(metadata={"a": "b"}, envs={"GIVEN": "yes"}, timeout=500)
    info = sandbox.get_info()
    assert (info.metadata, info.state, info.template_id) == ({"a": "b"}, "running", "base")
    assert 499 <= (info.end_at - info.started_at).total_seconds() < 560

    again = Sandbox.connect(sandbox.sandbox_id, timeout=5)
    assert sh(again, "echo $GIVEN $E2B_SANDBOX_ID") == f"yes {sandbox.sandbox_id}"
    assert again.get_info().end_at == info.end_at
    assert again.is_running()

    assert sandbox.kill()
    assert not sandbox.kill()
    assert not again.is_running()
    with pytest.raises(NotFoundException):
        Sandbox.connect(sandbox.sandbox_id)


def test_list_filters_and_pages(create):
    mark = {"key & =%": f"{unique()} +/é"}
    first, second, third = (create(metadata=mark).sandbox_id for _ in range(3))
    create(metadata={"key & =%": "other"})
    Sandbox.pause(second)

    def listed(**query):
        found = every(Sandbox.list(SandboxQuery(metadata=mark, **query), limit=2))
        return [each.sandbox_id for each in found]

    assert listed() == [third, second, first]
    assert listed(state=[SandboxState.PAUSED]) == [second]
    assert listed(state=[SandboxState.RUNNING]) == [third, first]


def test_a_timeout_kills(create):
    sandbox = create(timeout=1000)
    sandbox.set_timeout(1)
    eventually(lambda: not sandbox.is_running())
    with pytest.raises(NotFoundException):
        sandbox.get_info()


def test_pause_keeps_processes_and_watchers(create):
    sandbox = create()
    running = sandbox.commands.run("read -r word; echo got $word", background=True, stdin=True)
    running.disconnect()
    watch = sandbox.files.watch_dir("/tmp")
    sh(sandbox, "mkdir /tmp/earlier; sleep 1")
    sandbox.pause()
    assert (state_of(sandbox), sandbox.is_running()) == ("paused", False)

    sandbox.connect()
    rejoined = sandbox.commands.connect(running.pid)
    sandbox.commands.send_stdin(running.pid, "it\n")
    assert rejoined.wait().stdout == "got it\n"
    sandbox.files.make_dir("/tmp/later")
    assert [event.name for event in watch.get_new_events()] == ["earlier", "later"]


def test_auto_pause_and_auto_resume(create):
    sandbox = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    serve_in(sandbox)
    sandbox.set_timeout(1)
    eventually(lambda: state_of(sandbox) == "paused")
    assert visit(sandbox).status_code == 200
    assert state_of(sandbox) == "running"
    assert sandbox.get_info().end_at > datetime.datetime.now(datetime.UTC)


def test_metrics(sandbox):
    sample = eventually(sandbox.get_metrics)[-1]
    assert sample.cpu_count == 1
    assert 0 < sample.mem_used < sample.mem_total <= 512 << 20
    assert 0 <= sample.disk_used < sample.disk_total


def test_a_snapshot_is_a_template(create):
    source = create()
    source.files.write("kept", "before")
    snapshot = source.create_snapshot()
    source.files.write("kept", "after")
    assert create(snapshot.snapshot_id).files.read("kept") == "before"
    assert [each.snapshot_id for each in every(source.list_snapshots())] == [snapshot.snapshot_id]
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)


def test_ports_are_public_unless_the_caller_says_otherwise(create):
    public = create(network={"mask_request_host": "inner:${PORT}"})
    private = create(network={"allow_public_traffic": False})
    for each in (public, private):
        serve_in(each)
    seen = visit(public).json()
    assert (seen["host"], seen.get("authorization")) == ("inner:8000", None)
    assert "port is not open" in visit(public, 8001).json()["message"]

    field = "e2b-traffic-access-token"
    assert visit(private).status_code == 403
    assert visit(private, **{field: private.traffic_access_token[:-1]}).status_code == 403
    assert field not in visit(private, **{field: private.traffic_access_token}).json()
    private.kill()
    assert "was not found" in visit(private).json()["message"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"volume_mounts": {"/data": "absent"}}, "no volume 'absent'"),
        ({"template": "base", "mcp": {"exa": {}}}, "mcp"),
        ({"template": "absent"}, "absent"),
    ],
)
def test_what_cannot_be_done_is_named(create, options, named):
    with pytest.raises(SandboxException, match=named):
        create(**options)
