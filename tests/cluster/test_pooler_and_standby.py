"""PostgreSQL behind PgBouncer, and a failover to a synchronous standby."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from databases import Postgres, Standby
from durable import mark, marks, revive
from egress import bearer_rule, policy, store_secret
from harness import eventually, succeed
from scenes import never_twice

from client import expect

SESSIONS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
SLEEPING = f"{SESSIONS} AND wait_event = 'PgSleep'"


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_a_cluster_works_through_two_pooled_connections(new_cluster, origin, suite):
    new_cluster.use_pgbouncer(suite, pool_size=2)
    cluster = new_cluster.add(2, 2).start()
    api = cluster.api
    rule = bearer_rule(origin.name, store_secret(api, "a-value", origin.name))
    box = mark(api.create(network_policy=policy(origin.name, rules=[rule])), 1)
    with ThreadPoolExecutor() as pool:
        others = list(pool.map(lambda server: server.api.create(), cluster.servers * 2))
    for other in others:
        other.delete()
    succeed(cluster.servers[1], "node", "drain", cluster.node_of(box).name)
    eventually(lambda: box.state() == "running", 60)
    box.sh(f"curl -s https://{origin.name}/")
    assert [request["authorization"] for request in origin.requests] == ["Bearer a-value"]
    assert marks(box) == (1, 1)
    assert cluster.database.sql(SESSIONS) == [(3,)]  # with the one that asks
    assert not any("database" in member.log() for member in cluster.members)


def test_a_full_pool_is_a_wait(new_cluster):
    new_cluster.lease = 30
    new_cluster.use_pgbouncer("trixie", pool_size=1)
    cluster = new_cluster.add(1, 1).start()
    database, box = cluster.database, cluster.api.create()
    with ThreadPoolExecutor() as pool:
        hog = pool.submit(database.server.run, "psql", database.url, "-c", "SELECT pg_sleep(9)")
        eventually(lambda: database.sql(SLEEPING) == [(1,)])
        calls = [pool.submit(box.state), pool.submit(cluster.api.create)]
        hog.result()
        assert (calls[0].result(), calls[1].result().state()) == ("running", "running")
    assert not any("database" in member.log() for member in cluster.members)


def test_a_failover_loses_nothing_that_was_acknowledged(new_cluster):
    def write_until(done):
        for number in itertools.count():
            if done.is_set():
                return
            body = {"name": f"org-{number}", "slug": f"org-{number}"}
            response = cluster.api.post("/admin/api/v1/orgs", json=body)
            if response.status_code == 201:
                acknowledged.append(body["slug"])
            else:
                assert expect(response, 503)["retryable"]
                done.wait(0.1)

    cluster, acknowledged, done = new_cluster, [], threading.Event()
    primary = cluster.install(Postgres(cluster.lan.host(), cluster.folder / "primary"))
    database = cluster.database = primary.fresh()
    standby = cluster.install(Standby(primary, cluster.lan.host(), cluster.folder / "standby"))
    hosts = ",".join(f"{each.host.address}:{each.port}" for each in (primary, standby))
    database.url = (
        f"postgres://airlock:{primary.password}@{hosts}/{database.name}"
        "?target_session_attrs=read-write"
    )
    cluster.add(1, 2).start()
    box = mark(cluster.api.create(), 1)
    box.do("suspend")
    mark(revive(box), 2)

    with never_twice(cluster, box), ThreadPoolExecutor() as pool:
        writer = pool.submit(write_until, done)
        try:
            eventually(lambda: len(acknowledged) > 20)
            primary.kill()
            before = len(acknowledged)
            standby.promote()
            eventually(lambda: len(acknowledged) > before + 20, 60)
        finally:
            done.set()
        writer.result()
        database.server = standby
        succeed(cluster.servers[0], "node", "drain", cluster.node_of(box).name)
        eventually(lambda: box.state() == "running", 60)
    assert marks(box) == (2, 2)
    assert {slug for (slug,) in database.sql("SELECT slug FROM organisations")} >= set(acknowledged)
    assert "is lost" not in cluster.servers[0].log()
