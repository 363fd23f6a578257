"""Which node a sandbox goes to."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from durable import mark, marks
from harness import eventually
from scenes import small_template, throughout

from client import WAIT, expect

ROOM_FOR_ONE = ("--max-memory", "700M")


def restart_with(cluster, *flags_of_each):
    for node, flags in zip(cluster.nodes, flags_of_each, strict=True):
        node.stop()
        node.launch(*flags)
    for node in cluster.nodes:
        node.await_ready()
    for node in cluster.nodes:
        node.await_report()


def counts(cluster, boxes):
    held = Counter(node for box in boxes for node in cluster.running(box))
    return [held[node] for node in cluster.nodes]


def test_equal_nodes_share_the_load(cluster):
    boxes = [cluster.servers[turn % 2].api.create() for turn in range(6)]
    # Each server learns of the other's creates only from the nodes' next reports.
    assert set(counts(cluster, boxes)) <= {1, 2, 3}
    assert [cluster.running(box) for box in boxes] == [[cluster.node_of(box)] for box in boxes]
    assert cluster.running(boxes[0].fork()[0]) == cluster.running(boxes[0])


def test_a_larger_node_gets_more(cluster, api):
    restart_with(cluster, *(("--max-memory", size) for size in ("2G", "16G", "2G")))
    assert counts(cluster, [api.create() for _ in range(6)])[1] >= 4


def test_full_nodes_are_skipped_until_all_are_full(cluster, api):
    def try_create(turn):
        either = cluster.servers[turn % 2].api
        response = either.post("/v1/sandboxes", headers=WAIT)
        if response.status_code == 503:
            assert response.json()["code"] == "capacity_unavailable"
            return None
        operation = expect(response, 202)["operation"]
        assert operation["state"] == "succeeded", operation
        return either.sandbox(operation["target_id"])

    restart_with(cluster, ("--max-sandboxes", "1"), ("--max-sandboxes", "2"), ROOM_FOR_ONE)
    with ThreadPoolExecutor(8) as pool:
        boxes = list(filter(None, pool.map(try_create, range(8))))
    assert counts(cluster, boxes) == [1, 2, 1]
    assert (try_create(0), try_create(1)) == (None, None)

    # The sleeper's place is taken, so it wakes in the one that is given up next.
    sleeper, doomed = (
        next(box for box in boxes if node.runs(box)) for node in (cluster.nodes[::2])
    )
    mark(sleeper, 1).do("suspend")
    assert cluster.node_of(eventually(lambda: try_create(0))) is cluster.nodes[0]
    doomed.delete()
    cluster.nodes[2].await_report()
    sleeper.do("wake")
    assert (cluster.running(sleeper), marks(sleeper)) == ([cluster.nodes[2]], (1, 1))


def test_a_warm_spare_is_preferred_to_an_empty_node(cluster, api):
    def spares():
        return set(os.listdir(warm.state / "spares"))

    warm = cluster.nodes[1]
    cluster.create_on(warm)
    warm.restart("--pool", "1")
    # They are made one at a time, so the spare is done once its standby has begun.
    eventually(lambda: len(spares()) >= 2, 120)
    warm.await_report()
    before = warm.pids_in_cells()
    box = api.create()
    assert cluster.running(box) == [warm]
    assert warm.pids_in_cells(f"{box.id}.*") & before


def test_a_node_that_has_the_image_is_preferred_to_an_empty_one(cluster, api, tmp_path):
    node = cluster.nodes[1]
    with cluster.only(node):
        name = small_template(cluster.servers[0], tmp_path, "near")
        api.create(template=name)
    node.await_report()
    assert cluster.running(cluster.servers[1].api.create(template=name)) == [node]
    assert cluster.running(api.create()) != [node]


def test_memory_is_not_woken_on_another_platform(cluster, api):
    box = mark(api.create(), 1)
    box.do("suspend")
    home, sql = cluster.node_of(box), cluster.database.sql
    [(platform,)] = sql("SELECT platform FROM sandboxes WHERE id = ?", box.id)
    sql("UPDATE sandboxes SET platform = ? WHERE id = ?", f"other {platform}", box.id)
    home.cut_power()
    home.await_state("lost")
    assert api.post(f"{box.path}:wake").status_code in (202, 503)
    throughout(4, lambda: not cluster.running(box))
    assert box.state() == "suspended"

    sql("UPDATE sandboxes SET platform = ? WHERE id = ?", platform, box.id)
    box.do("wake")
    assert marks(box) == (1, 1)


def test_a_sandbox_that_outgrows_its_node_moves(cluster, api):
    def patch(**body):
        return api.request("PATCH", box.path, json=body, headers=WAIT)

    small, large = ("--max-memory", "16G", "--max-sandbox-memory", "512M"), ("--max-memory", "1G")
    restart_with(cluster, small, small, large)
    box = mark(api.create(), 1)
    assert cluster.node_of(box) != cluster.nodes[2]

    grown = expect(patch(resources={"disk_mib": 20480}), 202)
    assert (grown["operation"]["state"], marks(box)) == ("succeeded", (1, 1))
    assert "--max-memory" in expect(patch(resources={"memory_mib": 1024}), 400)["message"]

    moved = expect(patch(resources={"memory_mib": 768}, restart=True), 202)
    assert moved["operation"]["state"] == "succeeded"
    assert (cluster.running(box), marks(box)) == ([cluster.nodes[2]], (1, None))
    assert int(box.sh("free -m").split()[7]) > 640
    assert int(box.sh("df -m --output=size / | tail -1")) > 19000
