"""A cluster of the first release, built from its commit, is upgraded in the changelog's order."""

from accounts import ORGS
from durable import mark, marks, revive
from egress import bearer_rule, policy, store_secret
from harness import BUILD, ROOT, eventually, succeed, vmm_pid
from scenes import fill, has_on_disk

from client import expect

RELEASE = ROOT / "build/peers/release/build"


def test_its_database_and_bucket_stay_whole(new_cluster, origin, tmp_path):
    cluster = new_cluster.add(1, 1)
    cluster.lease = 120
    [server], [old] = cluster.servers, cluster.nodes
    server.build = old.build = RELEASE
    api = cluster.start("--guest-dir", RELEASE / "guest").api
    (tmp_path / "Dockerfile").write_text("FROM seed\nRUN echo built > /built\n")
    succeed(server, "template", "build", "-t", "kept", tmp_path)
    rule = bearer_rule(origin.name, store_secret(api, "a-value", origin.name))
    running = mark(api.create(network_policy=policy(origin.name, rules=[rule])), 1)
    data = fill(running, "/root/data", 8 << 20)
    saved, (suspended, stopped) = running.snapshot(), running.fork(2)
    mark(suspended, 2).do("suspend")
    mark(stopped, 3).do("stop")
    pid = vmm_pid(mark(running, 4).id)
    expect(api.request("PUT", f"{ORGS}/default/quota", json={"max_sandboxes": 5}), 200)

    for member in (server, old):
        member.stop()
        member.build = BUILD
    cluster.add(nodes=1).start()
    assert vmm_pid(running.id) == pid
    succeed(server, "node", "drain", old.name)
    eventually(lambda: running.state() == "running", 60)
    boxes = [running, revive(suspended), revive(stopped), api.create(snapshot=saved)]
    assert [marks(box) for box in boxes] == [(4, 4), (2, 2), (3, None), (1, 1)]
    assert all(has_on_disk(box, "/root/data", data) for box in boxes)
    assert not old.pids_in_cells()
    running.sh(f"curl -s https://{origin.name}/")
    assert [request["authorization"] for request in origin.requests] == ["Bearer a-value"]
    assert api.create(template="kept").sh("cat /built") == "built"
    expect(api.post("/v1/sandboxes"), 429)
