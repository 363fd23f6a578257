"""An API server collects the figures on disk space from the nodes."""

import json

from durable import MIB
from harness import eventually, succeed
from scenes import take_away

from client import expect


def holders_of(nodes, kind, its_id):
    return [node["id"] for node in nodes for item in node[kind]["items"] if item["id"] == its_id]


def test_each_node_reports_its_own_disk(cluster, api):
    box = api.create()
    box.sh("head -c 8M /dev/urandom > /root/data; sync")
    home, snapshot = cluster.node_of(box), box.snapshot(snapshot_type="disk")

    storage = json.loads(succeed(cluster.servers[0], "df", "-v", "--json").stdout)
    assert sorted(node["id"] for node in storage["nodes"]) == sorted(n.id for n in cluster.nodes)
    assert all(node["file_systems"] for node in storage["nodes"])
    assert holders_of(storage["nodes"], "sandboxes", box.id) == [home.id]
    assert holders_of(storage["nodes"], "snapshots", snapshot) == [home.id]

    def frees():
        page = expect(api.get("/v1/snapshots", params={"measure": "true"}), 200)
        return next(each["exclusive_bytes"] for each in page["data"] if each["id"] == snapshot)

    box.delete()
    eventually(lambda: frees() >= 8 * MIB)

    away = cluster.others(home)[0]
    take_away(cluster, away, "without power")
    result = cluster.servers[0].cli("df")
    assert result.returncode == 1
    assert f"node {away.id} has given no figures" in result.stderr.decode()
    assert f"Node {home.id}:" in result.stdout.decode()
    assert frees() >= 8 * MIB
    expect(api.request("DELETE", f"/v1/snapshots/{snapshot}"), 204)
