"""A node hands its sandboxes to others."""

from durable import mark, marks, revive
from harness import PATIENCE, eventually, refusal, succeed
from members import NODES
from scenes import fill, has_on_disk, never_twice, throughout

from client import expect

COUNT = "until [ -e /root/enough ]; do echo $$ $((n += 1)); sleep 0.1; done; exit 5"


def test_a_process_counts_on_and_its_stream_loses_nothing(cluster, api):
    first, second = cluster.servers
    box = api.create()
    home = cluster.node_of(box)
    client = first.spawn_cli("exec", box.id, "sh", "-c", COUNT, bufsize=0)
    try:
        with never_twice(cluster, box):
            output = client.stdout.readline()
            succeed(second, "node", "drain", home.name)
            assert cluster.node_of(box) is not home
            eventually(lambda: cluster.running(box) == [cluster.node_of(box)])
        pid = int(output.split()[0])
        assert "enough" in box.sh(f"cat /proc/{pid}/cmdline; sleep 1; touch /root/enough")
        output += client.communicate(timeout=60 * PATIENCE)[0]
    finally:
        client.kill()
    lines = output.decode().splitlines()
    assert lines == [f"{pid} {n}" for n in range(1, len(lines) + 1)]
    assert (client.returncode, len(lines) > 2) == (5, True)
    eventually(lambda: not home.holds(box))


def test_every_state_moves_and_nothing_comes_until_the_drain_is_undone(cluster, api):
    server, running = cluster.servers[0], mark(api.create(), 1)
    home, (paused, suspended, stopped) = cluster.node_of(running), running.fork(3)
    boxes = [running, paused, suspended, stopped]
    for box, verb in zip(boxes[1:], ["pause", "suspend", "stop"], strict=True):
        box.do(verb)
    succeed(server, "node", "drain", home.id)
    assert (home.item()["state"], home.item()["sandboxes"]) == ("draining", 0)
    wanted = ["running", "suspended", "suspended", "stopped"]
    eventually(lambda: [box.state() for box in boxes] == wanted)
    assert [marks(revive(box)) for box in boxes] == [(1, 1), (1, 1), (1, 1), (1, None)]
    assert home not in [cluster.node_of(box) for box in (*boxes, api.create())]
    assert not home.pids_in_cells()

    succeed(server, "node", "undrain", home.name)
    assert home.item()["state"] == "ready"
    assert cluster.node_of(api.create()) is home
    assert "nowhere" in refusal(server, "node", "drain", "nowhere")


def test_a_sandbox_with_nowhere_to_go_runs_on(cluster, api):
    home, *others = cluster.nodes
    with cluster.avoiding(*others):
        box = mark(api.create(), 1)
        assert home.drain()["state"] == "draining"
        throughout(5, lambda: (box.state(), cluster.running(box)) == ("running", [home]))
        assert marks(box) == (1, 1)
        assert api.post("/v1/sandboxes").status_code == 503
    eventually(lambda: cluster.node_of(box) is not home and box.state() == "running", 60)
    assert marks(box) == (1, 1)


def test_a_drain_copies_ahead_and_leaves_no_snapshot(cluster, api):
    box = mark(api.create(), 1)
    home, data = cluster.node_of(box), fill(box, "/root/data", 32 << 20)
    with never_twice(cluster, box):
        succeed(cluster.servers[0], "node", "drain", home.name)
        eventually(lambda: box.state() == "running", 60)
    assert (marks(box), has_on_disk(box, "/root/data", data)) == ((1, 1), True)

    [(last,)] = cluster.database.sql("SELECT last_parcel FROM sandboxes WHERE id = ?", box.id)
    sizes = cluster.blobs.sizes()
    assert 0 < sum(sizes[key] for key in sizes if key.startswith(f"parcels/{last}/")) < 8 << 20
    assert expect(api.get("/v1/snapshots"), 200)["data"] == []
    eventually(lambda: not cluster.database.sql("SELECT id FROM snapshots"), 120)


def test_a_cordoned_node_keeps_its_sandboxes_and_gets_no_more(cluster, api):
    server, box = cluster.servers[0], mark(api.create(), 1)
    home = cluster.node_of(box)
    succeed(server, "node", "cordon", home.name)
    assert expect(api.get(f"{NODES}/{home.id}"), 200)["state"] == "cordoned"
    assert home not in [cluster.node_of(api.create()) for _ in range(4)]
    box.do("suspend")
    assert (marks(revive(box)), cluster.running(box)) == ((1, 1), [home])
    assert home.restart().item()["state"] == "cordoned"

    succeed(server, "node", "uncordon", home.name)
    assert home.item()["state"] == "ready"
    gentle = api.post(f"{NODES}/{home.id}:drain", json={"mode": "gentle"})
    assert expect(gentle, 200)["state"] == "cordoned"
    throughout(2, lambda: cluster.running(box) == [home])


def test_health_tells_a_lost_node_from_a_live_one(cluster, api):
    node = cluster.nodes[0]
    path = f"{NODES}/{node.id}/health"
    health = expect(api.get(path), 200)
    assert (health["reachable"], health["healthy"], health["error"]) == (True, True, None)
    node.kill()
    node.await_state("lost")
    health = expect(api.get(path), 200)
    assert (health["reachable"], health["healthy"]) == (False, False)
    assert "lease" in health["error"]
    expect(api.get(f"{NODES}/node_00000000-0000-0000-0000-000000000000/health"), 404)


def test_a_node_can_drain_as_it_exits(cluster):
    home = cluster.nodes[0].restart("--drain-on-exit")
    box = mark(cluster.create_on(home), 1)
    with never_twice(cluster, box):
        home.stop()
        assert not home.pids_in_cells()
        eventually(lambda: cluster.running(box) and box.state() == "running", 60)
    assert (marks(box), cluster.node_of(box) is home) == ((1, 1), False)
