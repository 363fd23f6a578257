"""What goes to the bucket, what comes back from it, and what leaves it."""

import os
import subprocess
import uuid

from durable import mark, marks
from harness import BUILD, ENVIRONMENT, eventually, holds, succeed
from scenes import fill, has, small_template

from client import expect

MIB = 1 << 20


def beside_a_saved_one(api):
    """What it shares with its template is in the bucket already."""
    first = api.create()
    [box] = first.fork()
    first.do("suspend")
    first.delete()
    return box


def test_snapshots_are_used_on_other_nodes(cluster, api):
    home, second, third = cluster.nodes
    box = mark(cluster.create_on(home), 1)
    full = box.snapshot()
    disk = mark(box, 2).snapshot(snapshot_type="disk")
    box.delete()
    copy = cluster.create_on(second, snapshot=full)
    assert marks(copy) == (1, 1)
    copy.delete()
    other = cluster.create_on(third)
    other.rollback(disk, auto_restart=True)
    assert (marks(other), cluster.running(other)) == ((2, None), [third])


def test_it_holds_nothing_that_a_guest_wrote(cluster, api):
    box, text = beside_a_saved_one(api), f"marker-{uuid.uuid4().hex}"
    before = cluster.blobs.sizes()
    box.sh(f"echo {text} | tee /dev/shm/text >/root/text")
    # Compression alone could hide the text, but leaves noise as it is.
    needles = {}
    for file, path in [("memory", "/dev/shm/noise"), ("disk", "/root/noise")]:
        noise = fill(box, path, MIB)
        needles[file] = [text.encode(), *(noise[at : at + 24] for at in range(0, MIB, MIB // 16))]
    box.snapshot()
    box.do("suspend")
    folder = cluster.node_of(box).state / "machines" / box.id
    for file, wanted in needles.items():
        assert all(holds(folder / file, [needle]) for needle in wanted[:2])

    added = cluster.blobs.added_since(before)
    assert sum(added.values()) > 2 * MIB
    for key in added:
        data = cluster.blobs.get(key)
        assert not any(needle in data for wanted in needles.values() for needle in wanted), key


def test_an_idle_sandbox_adds_far_less_than_its_memory(cluster, api):
    box = beside_a_saved_one(api)
    before = cluster.blobs.sizes()
    mark(box, 1).do("suspend")
    memory = box.info()["resolved_resources"]["memory_mib"] * MIB
    assert 0 < sum(cluster.blobs.added_since(before).values()) < memory / 16


def test_a_damaged_piece_is_refused(cluster, api):
    box, blobs = beside_a_saved_one(api), cluster.blobs
    home, noise, before = cluster.node_of(box), fill(box, "/root/noise", 4 * MIB), blobs.sizes()
    saved = box.snapshot()
    box.delete()
    added = blobs.added_since(before)
    key = max(added, key=added.get)
    whole = blobs.get(key)
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    with cluster.avoiding(home):
        for damaged in (flipped, whole[:middle]):
            blobs.put(key, damaged)
            try:
                operation = api.operate("POST", "/v1/sandboxes", json={"snapshot": saved})
            finally:
                blobs.put(key, whole)
            assert operation["terminal_error_code"] == "failed_precondition", operation
            assert "damaged" in operation["terminal_error"]["message"]
            assert not cluster.running(api.sandbox(operation["target_id"]))
        assert has(api.create(snapshot=saved), "/root/noise", noise)


def test_what_is_deleted_is_swept_and_what_is_kept_is_not(cluster, api, tmp_path):
    home, blobs, server = cluster.nodes[0], cluster.blobs, cluster.servers[0]
    with cluster.only(home):
        template = small_template(server, tmp_path / "kept", "kept")
        sleeper = mark(api.create(), 1)
        saved = sleeper.snapshot()
        mark(sleeper, 2).do("suspend")

        before = blobs.sizes()
        unwanted = small_template(server, tmp_path / "unwanted", os.urandom(2 * MIB).hex())
        doomed = api.create()
        fill(doomed, "/root/first", 2 * MIB)
        forgotten = doomed.snapshot()
        fill(doomed, "/root/second", 2 * MIB)
        doomed.do("suspend")
    garbage = blobs.added_since(before)
    assert sum(garbage.values()) > 6 * MIB
    doomed.delete()
    expect(api.request("DELETE", f"/v1/snapshots/{forgotten}"), 204)
    assert api.request("DELETE", f"/v1/templates/{unwanted}").is_success
    assert api.post("/v1/templates:prune").is_success  # the build cache holds its image too
    assert garbage.keys() <= blobs.sizes().keys()

    for each in cluster.servers:
        each.restart("--sweep-after", "2")
    # A few pieces may also be part of what is kept.
    eventually(lambda: sum(garbage.get(key, 0) for key in blobs.sizes()) < MIB, 60)

    home.drain()
    eventually(lambda: cluster.node_of(sleeper) is not home, 60)
    assert marks(sleeper) == (2, 2)
    assert marks(api.create(snapshot=saved)) == (1, 1)
    assert api.create(template=template).sh("cat /note") == "kept"


def test_the_s3_client_agrees_with_a_real_server(site):
    env = {**ENVIRONMENT, **site.s3.env, "AIRLOCK_TEST_BLOBS": site.s3.fresh().url}
    result = subprocess.run([BUILD / "tests/unit/test_s3_server"], env=env, capture_output=True)
    assert result.returncode == 0, result
    assert b"SKIPPED" not in result.stdout + result.stderr


def test_a_bucket_with_object_lock_takes_and_returns_a_sandbox(new_cluster):
    new_cluster.blobs = new_cluster.site.s3.fresh_with_object_lock()
    cluster = new_cluster.add(1, 2).start()
    box = mark(cluster.api.create(), 1)
    home = cluster.node_of(box)
    succeed(cluster.servers[0], "node", "drain", home.name)
    eventually(lambda: box.state() == "running", 60)
    assert (marks(box), cluster.running(box)) == ((1, 1), cluster.others(home))
