"""Spares: who gets one, what it is like, and that none is left behind."""

import os
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from accounts import new_client
from durable import assert_no_orphans, cgroups_under
from egress import placeholder_rule, policy, store_secret
from harness import Server, cgroups_of, eventually, is_running, succeed, unique_name, vmm_pid
from images import Layout, base_layer, finish_build, imported, layer_of, start_build
from registries import Origin, greeting, private

from client import expect

POOLS = "/admin/api/v1/warm-pools"


def pools(api, **wanted):
    found = expect(api.get(POOLS), 200)["data"]
    return [pool for pool in found if wanted.items() <= pool.items()]


def put_pool(api, template, target, status=200, **more):
    body = {"template_name": template, "target_ready_slots": target, **more}
    return expect(api.request("PUT", POOLS, json=body), status)


def spares(server):
    return set(os.listdir(server.state / "spares"))


def full(server, standbys=1):
    """The ids of the spares, once they are as ordered."""

    def is_settled():
        return all(
            pool["ready_slots"] >= pool["target_ready_slots"]
            and pool["standby_slots"] == standbys
            and not pool["warming_slots"]
            for pool in pools(server.api)
        )

    eventually(is_settled, 90)
    return spares(server)


@pytest.fixture(scope="module")
def pooled_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pooled")


@pytest.fixture
def start(pooled_folder, outside):
    with Server(pooled_folder) as server:
        yield lambda size, *flags: server.start(*outside.flags, "--pool", str(size), *flags)
        if server.process:
            for pool in pools(server.api, origin="api"):
                expect(server.api.request("DELETE", f"{POOLS}/{pool['id']}"), 200)


def image_saying(folder, text):
    return Layout(folder / text).image(base_layer(), layer_of(("version", text.encode())))


@pytest.mark.main_path
@pytest.mark.parametrize("is_warm", [True, False], ids=["warm", "standby"])
def test_a_spare_becomes_its_owners_and_nobodys_after(start, outside, is_warm):
    server, token = start(1), uuid.uuid4().hex
    origin = Origin(outside, f"{token}.pool.test", private(f"Bearer {token}", greeting))
    rule = placeholder_rule(origin.name, store_secret(server.api, token, origin.name))
    ready = full(server)
    bodies = [{"network_policy": policy(origin.name, rules=[rule]), "env": {"A": "1"}}, {}]
    order = 1 if is_warm else -1
    accepted = [expect(server.api.post("/v1/sandboxes", json=b), 202) for b in bodies[::order]]
    first, second = (server.api.sandbox(each["sandbox_id"]) for each in accepted[::order])
    assert {first.id, second.id} == ready

    ask = f'curl -fsS -H "Authorization: Bearer $TOKEN" https://{origin.name}/x'
    assert (first.run(ask).exit_code, second.run(ask).exit_code != 0) == (0, True)
    script = "cat /proc/sys/kernel/random/uuid /etc/machine-id; hostname; echo a$A"
    one, other = first.sh(script).split(), second.sh(script).split()
    assert [a != b for a, b in zip(one, other, strict=True)] == [True] * 4
    assert expect(server.api.get(f"{first.path}/processes"), 200)["data"] == []
    before = time.time()
    assert before - 2 < float(first.sh("date +%s.%N")) < time.time() + 2
    for cgroup in cgroups_of(first.id):
        for name, usual in (("cpu.shares", "1024\n"), ("cpu.weight", "100\n")):
            assert not (cgroup / name).exists() or (cgroup / name).read_text() == usual

    first.do("suspend", "wake")
    first.delete()
    assert not full(server) & ready
    (pool,) = pools(server.api, origin="flag")
    assert (pool["claimed_slots"], pool["misses"]) == (1, 1)


def test_an_images_odd_programs_do_not_spoil_its_warming(start, tmp_path):
    server = start(0)
    chatty = (
        "bin/python3",
        b"#!/bin/sh\nsleep 999 &\nwhile echo more; do :; done",
        {"mode": 0o755},
    )
    name = imported(server, Layout(tmp_path).image(base_layer(), layer_of(chatty)))
    put_pool(server.api, name, 1)
    ready = full(server)
    box = server.api.create(template=name)
    running = box.sh("ps")
    assert (box.id in ready, "python3" in running, "sleep" in running) == (True, False, False)


def test_spares_are_no_sandboxes_and_lists_keep_their_order(start):
    server = start(1)
    spare = min(full(server))
    assert server.api.sandbox_ids() == []
    expect(server.api.get(f"/v1/sandboxes/{spare}"), 404)
    older = server.api.create(resources={"disk_mib": 64})
    newer = server.api.create()
    assert newer.id == spare < older.id
    page = expect(server.api.get("/v1/sandboxes?limit=1"), 200)
    rest = expect(server.api.get("/v1/sandboxes", params={"cursor": page["next_cursor"]}), 200)
    assert [each["id"] for each in page["data"] + rest["data"]] == [newer.id, older.id]


def test_a_burst_outruns_the_pool_and_enlarges_it(start):
    server = start(1)
    ready = full(server)
    with ThreadPoolExecutor(6) as threads:
        boxes = list(threads.map(lambda _: server.api.create(), range(6)))
    assert len({box.sh("hostname") for box in boxes}) == 6
    assert ready < {box.id for box in boxes}
    (by_demand,) = pools(server.api, origin="demand")
    assert by_demand["misses"] > 0
    assert 1 < by_demand["target_ready_slots"] <= 4
    eventually(lambda: len(full(server)) == by_demand["target_ready_slots"] + 1)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_a_bad_spare_costs_no_create(start, how):
    server = start(1)
    spare = min(full(server))
    pid = vmm_pid(spare)
    os.kill(pid, how)
    assert server.api.create().sh("echo fine") == "fine"
    eventually(lambda: not is_running(pid))


def test_a_pool_follows_its_tag_and_ends_with_its_template(start, tmp_path):
    server = start(0)
    name = imported(server, image_saying(tmp_path, "old"))
    made = put_pool(server.api, name, 1, memory_mib=640)
    assert put_pool(server.api, name, 2, memory_mib=640)["id"] == made["id"]
    old = full(server)
    assert len(old) == 3

    succeed(server, "template", "import", image_saying(tmp_path, "new"), name)
    eventually(lambda: not full(server) & old)
    ready = full(server)
    box = server.api.create(template=name, resources={"memory_mib": 640})
    assert (box.id in ready, box.sh("cat /version")) == (True, "new")
    box.delete()

    server.restart("--pool", "0")
    assert len(full(server)) == 3
    put_pool(server.api, name, 2, memory_mib=640, enabled=False)
    eventually(lambda: not spares(server))
    put_pool(server.api, name, 2, memory_mib=640)
    full(server)
    succeed(server, "template", "rm", name)
    eventually(lambda: not spares(server))
    assert pools(server.api) == []
    assert_no_orphans(server)


def test_a_templates_services_stand_still_until_it_is_claimed(start, tmp_path):
    server = start(0)
    base = imported(server, image_saying(tmp_path, "ticking"))
    ticking = f"FROM {base}\nCMD while :; do echo tick >>/ticks; sleep 0.1; done"
    path = start_build(
        server.api, unique_name(), dockerfile=ticking, ready_command="test -e /ticks"
    )
    built = finish_build(server.api, path)
    put_pool(server.api, built["template_name"], 1)
    (spare,) = full(server, standbys=0)
    stat = Path(f"/proc/{vmm_pid(spare)}/stat")

    def stands_still():
        before = stat.read_text().split()[13:15]  # its time on a processor
        time.sleep(1)
        return stat.read_text().split()[13:15] == before

    eventually(stands_still)
    box = server.api.create(template=built["template_name"])
    assert box.id == spare
    ticks = box.sh("cat /ticks")
    eventually(lambda: box.sh("cat /ticks") != ticks)
    box.delete()
    succeed(server, "template", "rm", built["template_name"])
    succeed(server, "template", "prune")
    eventually(lambda: not spares(server))
    assert_no_orphans(server)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "crash"])
def test_spares_end_with_their_server_and_claimed_ones_do_not(start, how):
    server = start(2)
    ready = full(server)
    box = server.api.create()
    box.sh("echo kept >/dev/shm/note")
    server.stop(how)
    if how == signal.SIGTERM:
        assert {path.name.partition(".")[0] for path in cgroups_under(server)} == {box.id}
    # A crash may bring back the mark of one that was claimed.
    (server.state / "spares" / box.id).touch()
    server.start_again("--pool", "0")
    assert (box.id in ready, box.sh("cat /dev/shm/note"), spares(server)) == (True, "kept", set())
    assert_no_orphans(server)


def test_a_claimed_spare_forks_and_outlasts_the_host_going_down(start):
    server = start(1)
    ready = full(server)
    box = server.api.create()
    box.sh("echo kept >/dev/shm/note")
    (child,) = box.fork()
    full(server)
    server.stop(signal.SIGPWR)
    assert (box.id in ready, cgroups_under(server), spares(server)) == (True, [], set())
    server.start_again("--pool", "0")
    assert [each.sh("cat /dev/shm/note") for each in (box, child)] == ["kept"] * 2


def test_spares_make_way_for_sandboxes(start):
    server = start(4, "--max-memory", "1300M")
    assert eventually(lambda: len(spares(server)) == 2 and pools(server.api)[0]["standby_slots"])
    server.api.create(resources={"disk_mib": 64})
    eventually(lambda: len(spares(server)) == 1)
    server.api.create(resources={"disk_mib": 64})
    eventually(lambda: not spares(server))
    expect(server.api.post("/v1/sandboxes"), 503)


def test_a_pool_by_demand_gives_way_to_an_admins(start):
    server = start(1, "--max-memory", "2500M")
    for _ in range(2):
        server.api.create(resources={"disk_mib": 64}).delete()
    eventually(lambda: pools(server.api, origin="demand")[0]["ready_slots"], 90)
    put_pool(server.api, "seed", 3)
    eventually(lambda: pools(server.api, origin="api")[0]["ready_slots"] == 3, 90)
    assert pools(server.api, origin="demand")[0]["ready_slots"] == 0


def test_the_longest_idle_that_allow_it_are_suspended_to_make_room(start):
    flags = ("--max-memory", "2500M")
    server = start(0, *flags)
    api = server.api
    boxes = [api.create(auto_lifecycle={}), *(api.create() for _ in range(3))]
    _, busy, oldest, _ = boxes
    busy.start("echo up; sleep 999")
    server.stop()
    for minutes, box in zip((9, 8, 7, 6), boxes, strict=True):
        at = int(time.time() - 60 * minutes) * 1000
        server.sql(
            "UPDATE expiry SET accessed_at = ?, commanded_at = ? WHERE sandbox_id = ?",
            *(at, at, box.id),
        )
    server.start_again("--pool", "0", *flags)

    def suspended():
        return [place for place, box in enumerate(boxes) if box.state() == "suspended"]

    expect(api.post("/v1/sandboxes", json={"resources": {"memory_mib": 2048}}), 503)
    assert suspended() == []
    api.create(auto_lifecycle={})
    assert suspended() == [2]
    assert oldest.sh("echo awake") == "awake"
    assert suspended() == [3]


@pytest.mark.parametrize(
    ("template", "target", "more", "status"),
    [
        ("seed", -1, {}, 400),
        ("seed", 1001, {}, 400),
        ("seed", "2", {}, 422),
        ("seed", 1, {"memory_mib": 1}, 400),
        ("seed", 1, {"max_warming_slots": 0}, 400),
        ("seed", 1, {"size": 1}, 422),
        ("no name", 1, {}, 400),
        ("unknown", 1, {}, 404),
        ("seed:unknown", 1, {}, 404),
    ],
)
def test_a_bad_order_changes_nothing(api, template, target, more, status):
    put_pool(api, template, target, status, **more)
    assert pools(api, origin="api") == []


def test_pools_are_for_admins(api):
    member = new_client(api)
    expect(member.get(POOLS), 403)
    put_pool(member, "seed", 1, 403)
    expect(api.request("DELETE", f"{POOLS}/pool_{uuid.uuid4()}"), 404)
