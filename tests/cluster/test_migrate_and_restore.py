"""A cluster begins with another installation's data: one machine's, or a backup."""

from accounts import new_key
from durable import mark, marks, revive
from egress import audit, bearer_rule, policy, store_secret
from harness import airlock, eventually, vmm_pid
from scenes import small_template
from volumes import Volume


class Belongings:
    """One of each thing that has to arrive."""

    def __init__(self, server, origin, folder):
        api, self.origin = server.api, origin
        self.key = new_key(api)["secret"]
        self.template = small_template(server, folder, "brought along")
        rule = bearer_rule(origin.name, store_secret(api, "a-value", origin.name))
        self.running = mark(api.create(network_policy=policy(origin.name, rules=[rule])), 1)
        self.snapshot = self.running.snapshot()
        [self.suspended] = self.running.fork()
        mark(self.suspended, 2).do("suspend")
        self.check_secret(mark(self.running, 3))
        self.audit = eventually(lambda: audit(api, sandbox_id=self.running.id, kind="secret"))

    def check_secret(self, box):
        """The guest still trusts the gateway, too."""
        self.origin.requests.clear()
        assert box.sh(f"curl -sS https://{self.origin.name}/") == "hello"
        assert self.origin.requests[0]["authorization"] == "Bearer a-value"

    def check(self, cluster):
        api = cluster.api.with_key(self.key)
        kept = {record["id"] for record in audit(api, sandbox_id=self.running.id)}
        assert {record["id"] for record in self.audit} <= kept
        assert api.create(template=self.template).sh("cat /note") == "brought along"
        assert marks(api.create(snapshot=self.snapshot)) == (1, 1)
        woken = revive(api.sandbox(self.suspended.id))
        assert marks(woken) == (2, 2)
        self.check_secret(woken)


def migrate(cluster, node, database=None):
    places = ("--database", (database or cluster.database).url, "--blobs", cluster.blobs.url)
    return airlock("migrate", "--data-dir", node.data, *places, env=cluster.site.s3.env)


def test_one_machine_becomes_a_cluster(new_cluster, site, origin, tmp_path):
    cluster = new_cluster.add(1, 1, "migrated-")
    [node] = cluster.nodes
    alone = node.start_alone()
    things = Belongings(alone, origin, tmp_path)
    volume = Volume(alone.api)
    volume.write("f", b"kept")
    pid = vmm_pid(things.running.id)
    assert migrate(cluster, node).returncode != 0
    alone.stop()

    result = migrate(cluster, node)
    assert result.returncode == 0, result.stderr.decode()
    for database in (cluster.database, site.postgres.fresh()):
        assert migrate(cluster, node, database).returncode != 0
    assert "--role node" in alone.refusal()

    cluster.write_key("master.key", (node.data / "private/master.key").read_text().strip())
    box = cluster.start().api.with_key(alone.token).sandbox(things.running.id)
    assert (box.state(), vmm_pid(box.id), cluster.node_of(box)) == ("running", pid, node)
    assert marks(box) == (3, 3)
    things.check_secret(box)
    user = box.api.create(volume_mounts=[volume.mount()])
    assert user.sh("cat /v/f") == "kept"
    user.delete()

    # A node that never had any of it shows that it is all in the bucket.
    cluster.add(0, 1, "migrated-").start()
    node.drain()
    eventually(lambda: node.item()["sandboxes"] == 0, 120)
    node.stop()
    things.check(cluster)
    assert marks(box) == (3, 3)


def test_a_backup_is_restored_onto_new_machines(cluster, new_cluster, origin, tmp_path):
    things = Belongings(cluster.servers[0], origin, tmp_path)
    dump = cluster.database.dump()
    cluster.blobs.copy_to(new_cluster.blobs)
    new_cluster.database.restore(dump)
    new_cluster.write_key("master.key", cluster.master_key)

    # The restored database names the old members, which for the new ones are no more.
    for member in new_cluster.add(1, 1, "restored-").members:
        cluster.lan.cut(member.host, *(old.host for old in cluster.members))
    api = new_cluster.start().api
    eventually(lambda: api.sandbox(things.running.id).state() == "failed", 60)
    listed = new_cluster.listed
    eventually(lambda: {listed()[old.name]["state"] for old in cluster.nodes} == {"lost"}, 60)
    things.check(new_cluster)
    assert marks(things.running) == (3, 3)
