"""A node that is away for longer than its lease."""

import pytest
from durable import mark, marks, revive
from harness import eventually, succeed, tool, vmm_pid
from members import NODES
from scenes import (
    EITHER_WAY,
    bring_back,
    failures,
    never_twice,
    outcome,
    queue,
    take_away,
    throughout,
)

from client import expect


def lose(cluster, node, how):
    take_away(cluster, node, how)
    node.await_state("lost")


@pytest.mark.parametrize("how", ["without power", "cut off"])
def test_what_is_in_the_bucket_moves_and_the_rest_fails(cluster, api, how):
    running = mark(api.create(), 1)
    home, (paused, suspended, stopped) = cluster.node_of(running), running.fork(3)
    for box, verb in [(paused, "pause"), (suspended, "suspend"), (stopped, "stop")]:
        box.do(verb)
    lose(cluster, home, how)
    for box in (running, paused):
        eventually(lambda box=box: box.state() == "failed")
        assert box.info()["state_reason"]["code"] == "node_lost"
        [event] = failures(box)
        assert "node" in event["message"]
    assert (suspended.state(), stopped.state()) == ("suspended", "stopped")
    assert [marks(revive(box)) for box in (suspended, stopped)] == [(1, 1), (1, None)]
    assert home not in [cluster.node_of(box) for box in (suspended, stopped, api.create())]
    paused.delete()
    expect(api.get(paused.path), 404)

    bring_back(cluster)
    if how == "without power":
        home.await_report()
        assert running.state() in ("failed", "stopped")
        eventually(lambda: running.info()["state_reason"]["code"] == "vmm_lost")
        running.do("start")
        assert marks(running) == (1, None)


@EITHER_WAY
def test_it_returns_to_what_is_still_its_own(cluster, api, how):
    kept = mark(api.create(), 1)
    home, pid, (deleted, moved) = cluster.node_of(kept), vmm_pid(kept.id), kept.fork(2)
    moved.do("suspend")
    lose(cluster, home, how)
    eventually(lambda: (kept.state(), deleted.state()) == ("failed", "failed"))
    deleted.delete()
    mark(revive(moved), 2)
    assert (home.runs(deleted), home.holds(moved)) == (True, True)

    bring_back(cluster)
    eventually(lambda: kept.state() == "running")
    assert (marks(kept), vmm_pid(kept.id)) == ((1, 1), pid)
    eventually(lambda: not (home.runs(deleted) or home.holds(deleted) or home.holds(moved)))
    assert (marks(moved), home.item()["state"]) == ((2, 2), "ready")


@pytest.mark.parametrize("cut_from", ["everything", "the database"])
def test_a_sandbox_that_woke_elsewhere_never_runs_twice(cluster, api, cut_from):
    box = mark(api.create(), 1)
    box.do("suspend")
    home = cluster.node_of(box)
    with never_twice(cluster, box):
        if cut_from == "everything":
            cluster.lan.isolate(home.host)
        else:
            cluster.lan.cut(home.host, cluster.site.postgres.host)
        # It is still the old node's, which may hear of this now or much later.
        waking = queue(box, "wake")
        assert outcome(api, waking)["state"] == "succeeded"
        assert marks(box) == (1, 1)
        [there] = cluster.running(mark(box, 2))
        assert (there is home, home.holds(box)) == (False, True)

        bring_back(cluster)
        eventually(lambda: not home.holds(box))
        home.restart().await_report()
        assert (marks(box), cluster.running(box)) == ((2, 2), [there])


def test_a_sandbox_that_may_still_run_is_not_started_elsewhere(cluster, api):
    box = mark(api.create(), 1)
    # Its state has been in the bucket, but the guest has gone on from there.
    box.do("suspend", "wake")
    home, saved = cluster.node_of(box), box.snapshot()
    with never_twice(cluster, box):
        lose(cluster, home, "cut off")
        eventually(lambda: box.state() == "failed")
        rollback = {"snapshot_name": saved, "auto_restart": True}
        replies = [api.post(f"{box.path}:start"), api.post(f"{box.path}:rollback", json=rollback)]
        assert {reply.status_code for reply in replies} <= {202, 409, 412, 503}
        throughout(4, lambda: (cluster.running(box), box.state()) == ([home], "failed"))
        bring_back(cluster)
        for reply in replies:
            if reply.status_code == 202:
                outcome(api, reply.json()["operation_id"])
        eventually(lambda: box.state() == "running")
        assert (marks(box), cluster.running(box)) == ((1, 1), [home])


@EITHER_WAY
def test_once_it_is_removed_its_sandboxes_can_be_rolled_back(cluster, api, how):
    box = mark(api.create(), 1)
    home, saved = cluster.node_of(box), box.snapshot()
    mark(box, 2)
    expect(api.request("DELETE", f"{NODES}/{home.id}"), 409)
    lose(cluster, home, how)
    home.cut_power()
    if how == "killed":
        expect(api.request("DELETE", f"{NODES}/{home.id}"), 204)
    else:
        succeed(cluster.servers[1], "node", "rm", home.name)
    assert home.name not in cluster.listed()
    eventually(lambda: box.state() == "failed")
    box.rollback(saved, auto_restart=True)
    assert (marks(box), cluster.node_of(box) is home) == ((1, 1), False)

    bring_back(cluster)
    eventually(lambda: not home.holds(box))
    assert cluster.running(box) == [cluster.node_of(box)]


def test_a_node_keeps_the_disk_of_a_sandbox_that_the_database_has_never_known(cluster, api):
    box = api.create()
    home = cluster.node_of(box)
    box.do("stop")
    stranger = box.id[:-12] + "0" * 12
    home.stop()
    tool("cp", "-a", home.state / "machines" / box.id, home.state / "machines" / stranger)
    home.start().await_report()
    eventually((home.state / "unclaimed" / stranger / "disk").exists)
    box.delete()
    eventually(lambda: not home.holds(box))
    assert not (home.state / "unclaimed" / box.id).exists()
