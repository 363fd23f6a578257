"""Volumes in a node's data folder, and on a file system that nodes share."""

from harness import eventually, succeed
from scenes import throughout
from volumes import Stepper, Volume, serving

from client import expect


def test_a_volume_in_a_data_folder_keeps_its_sandboxes_on_its_node(cluster, api):
    volume = Volume(api)
    volume.write("f", b"data")
    node_id = volume.info()["node_id"]
    boxes = [volume.sandbox() for _ in range(3)]
    boxes += boxes[0].fork()
    assert {box.info()["node_id"] for box in boxes} == {node_id}
    assert cluster.servers[1].api.get(f"{volume.path}/files/content?path=f").content == b"data"

    home = cluster.node_of(boxes[0])
    for box in boxes[1:]:
        box.delete()
    home.drain()
    throughout(3, lambda: (boxes[0].state(), cluster.running(boxes[0])) == ("running", [home]))
    assert boxes[0].sh("cat /v/f") == "data"
    expect(api.post("/v1/sandboxes", json={"volume_mounts": [volume.mount()]}), 503)
    elsewhere = api.create()
    assert "lies on the node" in api.post(f"{elsewhere.path}:mount", json=volume.mount()).text

    api.succeed(f"{boxes[0].path}:unmount", mount="/v")
    eventually(lambda: cluster.node_of(boxes[0]) is not home, 60)
    expect(volume.delete(), 202)
    eventually(lambda: not volume.folder(home.machine).exists(), 60)


def test_nodes_with_a_volume_dir_share_volumes_and_move_their_sandboxes(new_cluster, tmp_path):
    cluster = new_cluster.add(1, 2).start("--volume-dir", tmp_path)
    first, second = cluster.nodes
    volume = Volume(cluster.api)
    assert volume.info()["node_id"] is None
    mounts = [volume.mount()]
    box = cluster.create_on(first, volume_mounts=mounts)
    other = volume.sandbox()
    assert cluster.node_of(other) is second

    program = Stepper(box)
    program("f = os.open('/v/f', os.O_RDWR | os.O_CREAT | os.O_APPEND); os.write(f, b'a')")
    program("fcntl.flock(f, fcntl.LOCK_EX)")
    assert other.run("flock -n /v/f true").exit_code == 1
    succeed(cluster.servers[0], "node", "drain", first.name)
    eventually(lambda: cluster.running(box) == [second] and box.state() == "running", 60)
    assert program("os.write(f, b'b')") == 1
    assert other.run("flock -n /v/f true").exit_code == 1
    assert (other.sh("cat /v/f"), volume.read("f")) == ("ab", b"ab")


def test_a_local_folder_follows_its_sandbox_to_another_node(cluster, api, tmp_path):
    (tmp_path / "f").write_text("local")
    box, server = api.create(), cluster.servers[0]
    with serving(server, tmp_path, f"{box.id}:/src"):
        home = cluster.node_of(box)
        assert box.sh("cat /src/f") == "local"
        succeed(server, "node", "drain", home.name)
        eventually(lambda: cluster.node_of(box) is not home and box.state() == "running", 60)
        box.sh("cp /src/f /src/g")
    assert (tmp_path / "g").read_text() == "local"
