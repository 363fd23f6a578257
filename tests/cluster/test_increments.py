"""Only what has changed goes to the bucket, and a node keeps only so many copies."""

from durable import mark, marks, revive
from harness import eventually, succeed
from scenes import fill, has_on_disk, small_template

from client import expect

MIB = 1 << 20


def uploaded_by(cluster, action):
    before = cluster.blobs.sizes()
    action()
    return sum(cluster.blobs.added_since(before).values())


def move_at_rest(cluster, box):
    home = cluster.node_of(box)
    succeed(cluster.servers[0], "node", "drain", home.name)
    home.undrain()


def test_later_saves_upload_only_their_changes_wherever_the_sandbox_is(cluster, api):
    box = mark(api.create(), 1)
    files = {"/root/large": fill(box, "/root/large", 48 * MIB)}
    assert uploaded_by(cluster, lambda: box.do("suspend")) > 48 * MIB
    for turn in range(2):
        path = f"/root/small-{turn}"
        files[path] = fill(revive(box), path, MIB)
        assert uploaded_by(cluster, box.snapshot) < 16 * MIB
        assert uploaded_by(cluster, lambda: box.do("suspend")) < 16 * MIB
        move_at_rest(cluster, box)
    assert marks(revive(box)) == (1, 1)
    assert all(has_on_disk(box, path, data) for path, data in files.items())


def test_a_snapshot_outlives_those_that_it_builds_on(cluster, api):
    cluster.servers[0].restart("--sweep-after", "1")
    box = cluster.create_on(cluster.nodes[0])
    data = fill(box, "/root/data", 8 * MIB)
    first, second = mark(box, 1).snapshot(), mark(box, 2).snapshot()
    third = mark(box, 3).snapshot()
    box.delete()
    for name in (first, third):
        expect(api.request("DELETE", f"/v1/snapshots/{name}"), 204)
    eventually(lambda: not any(third in key for key in cluster.blobs.sizes()), 120)
    copy = cluster.create_on(cluster.nodes[1], snapshot=second)
    assert (marks(copy), has_on_disk(copy, "/root/data", data)) == ((2, 2), True)


def test_a_template_uploads_only_what_it_adds_to_its_base(cluster, api, tmp_path):
    server = cluster.servers[0]
    (tmp_path / "Dockerfile").write_text("FROM seed\nRUN echo built > /built\n")
    build = ("template", "build", "-t", "derived", tmp_path)
    assert uploaded_by(cluster, lambda: succeed(server, *build)) < 8 * MIB
    for node in cluster.nodes:
        box = cluster.create_on(node, template="derived")
        assert box.sh("cat /built") == "built"
        box.delete()


def test_a_full_cache_drops_copies_that_come_back_when_needed(cluster, api, tmp_path):
    home = cluster.nodes[0].restart("--cache-size", "1M")
    template = small_template(cluster.servers[0], tmp_path, "kept")
    cluster.create_on(home, template=template).delete()
    running = mark(cluster.create_on(home), 1)
    saved, [sleeper] = running.snapshot(), running.fork()
    mark(sleeper, 2).do("suspend")
    eventually(lambda: not home.holds(sleeper), 120)
    eventually(lambda: not (home.state / "snapshots" / saved).exists(), 120)
    assert (home.holds(running), marks(mark(running, 3))) == (True, (3, 3))

    assert (marks(revive(sleeper)), cluster.running(sleeper)) == ((2, 2), [home])
    running.rollback(saved, auto_restart=True)
    assert marks(running) == (1, 1)
    with cluster.only(home):
        assert api.create(template=template).sh("cat /note") == "kept"
