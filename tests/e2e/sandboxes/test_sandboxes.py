import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import ACCEL, VMM, cgroups_of, eventually, is_running, status_of, vmm_pid

from client import WAIT, details, expect


@pytest.mark.main_path
def test_a_sandbox_reports_what_was_asked_and_what_it_got(api):
    metadata = {"text": "<b>é'\"\n", "number": 2**63 - 1, "flag": True}
    box = api.create(name="n'; --", metadata=metadata, resources={"vcpu": 1}, unknown_field=1)
    info = box.info()
    assert (info["name"], info["metadata"], info["template"]) == ("n'; --", metadata, "seed")
    assert info["resources"] == {"vcpu": 1, "memory_mib": None, "disk_mib": None}
    assert info["resolved_resources"] == {"vcpu": 1, "memory_mib": 512, "disk_mib": 10240}
    assert (info["state"], info["vmm"], info["accelerator"]) == ("running", VMM, ACCEL)
    assert [condition["status"] for condition in info["conditions"]] == ["true", "true"]
    by_digest = api.create(template=f"seed@{info['template_digest'][:19]}")
    assert by_digest.info()["template_digest"] == info["template_digest"]


def test_seed_has_its_tools(sandbox):
    script = "for p in bash python3 pip git curl sudo; do command -v $p; done | wc -l"
    assert sandbox.sh(script) == "6"
    assert int(sandbox.sh("ls /etc/ssl/certs | wc -l")) > 100
    result = sandbox.run(["sudo", "id", "-un"], user="user")
    assert (result.stdout, result.stderr) == (b"root\n", b"")
    assert sandbox.sh("unshare --user --map-root-user id -u", user="user") == "0"
    assert sandbox.run("grep -wE 'vmx|svm' /proc/cpuinfo").exit_code == 1
    assert sandbox.sh("modprobe fuse && ls /dev/fuse") == "/dev/fuse"


def test_more_vcpus_than_the_host_can_run_are_refused_at_once(server, api):
    cpus = len(os.sched_getaffinity(server.process.pid))
    if 2 * cpus >= 32:
        pytest.skip("this host has enough CPUs for the largest sandbox")
    before = api.sandbox_ids()
    refused = expect(api.post("/v1/sandboxes", json={"resources": {"vcpu": 2 * cpus + 1}}), 400)
    assert f"has {cpus} CPUs, so a sandbox may have at most {2 * cpus}" in refused["message"]
    assert api.sandbox_ids() == before
    pool = {"template_name": "seed", "target_ready_slots": 1, "vcpu": 32}
    expect(api.request("PUT", "/admin/api/v1/warm-pools", json=pool), 400)


def test_sizes_are_honoured_and_each_boots_once(server, api):
    boots = server.log().count("booted template")
    size = {"vcpu": 3, "memory_mib": 1024, "disk_mib": 64}
    with ThreadPoolExecutor() as pool:
        boxes = list(pool.map(lambda _: api.create(resources=size), range(3)))
    api.create(resources=size)
    assert server.log().count("booted template") == boots + 1
    script = "nproc; awk '/MemTotal/ {print $2}' /proc/meminfo; df -k --output=size / | tail -1"
    cpus, memory_kib, disk_kib = map(int, boxes[0].sh(script).split())
    assert cpus == 3
    assert 0.9 < memory_kib / 1024**2 <= 1
    assert 0.8 < disk_kib / (64 * 1024) <= 1
    assert len({box.sh("cat /proc/sys/kernel/random/boot_id") for box in boxes}) == 3


def test_the_least_used_snapshots_go_and_their_sandboxes_run_on(server, sandbox):
    templates = server.state / "templates"
    owner = templates.stat().st_uid
    for folder in templates.iterdir():
        os.utime(folder, (0, 0))
    for number in range(16):
        (templates / str(number)).mkdir()
        os.chown(templates / str(number), owner, owner)
        os.utime(templates / str(number), (1, 1))
    smallest = sandbox.api.create(resources={"disk_mib": 1})
    names = sorted(os.listdir(templates), key=len)
    assert [len(name) > 2 for name in names] == [False] * 15 + [True]
    sandbox.do("suspend", "wake")
    assert sandbox.sh("echo fine") == smallest.sh("echo fine > note; cat note") == "fine"


@pytest.mark.main_path
def test_sandboxes_of_one_template_are_each_their_own(api):
    script = "head -c 16 /dev/urandom | od -An -tx8 | tr -d ' '; hostname; cat /etc/machine-id"
    first, second = api.create(), api.create()
    one, other = first.sh(script).split(), second.sh(script).split()
    assert [len(value) for value in one] == [32, 16, 32]
    assert all(a != b for a, b in zip(one, other, strict=True))
    assert first.sh("cat /etc/hostname") == one[1]
    first.sh("echo mine > /etc/motd")
    assert "mine" not in second.sh("cat /etc/motd")


@pytest.mark.skipif(VMM == "qemu", reason="QEMU cannot discard pages of a read-only file")
def test_memory_that_a_guest_frees_goes_back_to_the_host(sandbox):
    def held_mib():
        return int(status_of(vmm_pid(sandbox.id))["RssAnon"][0]) // 1024

    sandbox.sh("echo kept >/dev/shm/note; dd if=/dev/zero of=/dev/shm/big bs=1M count=160")
    most = held_mib()
    assert most >= 160
    sandbox.sh("rm /dev/shm/big")
    eventually(lambda: held_mib() < most - 120)
    digest = sandbox.sh("yes | head -c 32M | tee /dev/shm/reused | cksum")
    sandbox.do("suspend", "wake")
    assert sandbox.sh("cat /dev/shm/note; cksum </dev/shm/reused") == f"kept\n{digest}"


def test_the_clock_is_right(sandbox):
    before = time.time()
    guest = float(sandbox.sh("date +%s.%N"))
    assert before - 2 < guest < time.time() + 2


def test_an_unknown_template_fails_the_operation(api):
    accepted = expect(api.post("/v1/sandboxes", json={"template": "nope:v1"}), 202)
    operation = expect(api.get(f"/v1/operations/{accepted['operation_id']}"), 200)
    assert operation["state"] == "failed"
    assert operation["terminal_error_code"] == "failed_precondition"
    assert "nope:v1" in operation["terminal_error"]["message"]
    assert details(expect(api.get(f"/v1/sandboxes/{accepted['sandbox_id']}"), 404)) == {}


def test_without_prefer_the_reply_does_not_wait(api):
    accepted = expect(api.post("/v1/sandboxes"), 202)
    assert "operation" not in accepted
    # A command is taken while the sandbox is still being created; its attach waits.
    assert api.sandbox(accepted["sandbox_id"]).sh("echo early") == "early"
    response = api.get(f"/v1/operations/{accepted['operation_id']}", headers=WAIT)
    assert response.headers["Preference-Applied"] == "wait=300"
    assert response.json()["result"]["state"] == "running"


def test_a_wait_that_runs_out_embeds_the_unfinished_operation(api):
    accepted = expect(api.post("/v1/sandboxes", headers={"Prefer": "x=1, wait=0"}), 202)
    assert accepted["operation"]["state"] in ("queued", "running")


@pytest.mark.main_path
def test_idempotency_keys(api):
    def post(body, key="k 1"):
        return api.post("/v1/sandboxes", content=body, headers=headers(key))

    def headers(key):
        return {"Idempotency-Key": key, "Content-Type": "application/json", **WAIT}

    body = '{"name": "a", "env": {"A": "1", "B": "2"}}'
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: expect(post(body), 202), range(4)))
    respelled = '{"env":{"B":"2","A":"1"},"name":"a","resources":null,"ignored":1}'
    replies.append(expect(post(respelled), 202))
    assert len({(reply["sandbox_id"], reply["operation_id"]) for reply in replies}) == 1
    assert expect(post('{"name": "b"}'), 409)["code"] == "idempotency_conflict"

    other = api.sandbox(expect(post(body, "k 2"), 202)["sandbox_id"])
    path = f"/v1/sandboxes/{replies[0]['sandbox_id']}"
    deletes = [expect(api.request("DELETE", path, headers=headers("k 1")), 202) for _ in range(2)]
    assert deletes[0] == deletes[1]
    expect(api.request("DELETE", path), 404)
    expect(api.request("DELETE", other.path, headers=headers("k 1")), 409)


@pytest.mark.main_path
def test_paging(api):
    made = [api.create().id for _ in range(3)]
    seen, query = [], {"limit": 2}
    while True:
        page = expect(api.get("/v1/sandboxes", params=query), 200)
        assert 1 <= len(page["data"]) <= 2
        seen += [item["id"] for item in page["data"]]
        if page["next_cursor"] is None:
            break
        query["cursor"] = page["next_cursor"]
    assert seen == api.sandbox_ids()
    assert seen[:3] == made[::-1]
    foreign = api.get(f"/v1/sandboxes/{made[0]}/processes", params=query)
    assert details(expect(foreign, 400)) == {"field": "cursor"}
    for limit in ("-1", "65536", "x"):
        expect(api.get("/v1/sandboxes", params={"limit": limit}), 400)


@pytest.mark.main_path
def test_nothing_is_left_after_a_delete(server, api):
    def traces():
        files = sorted(map(str, server.state.glob("machines/**/*")))
        return files, server.descriptors(), Path("/proc/self/mountinfo").read_text()

    api.create().delete()
    before = traces()
    box = api.create()
    pid = vmm_pid(box.id)
    with box.command("echo up; sleep 300").attach() as events:
        next(event for event in events if event["type"] == "stdout")
        assert traces() != before
        box.delete()
        assert [event["type"] for event in events] == ["error", "closed"]
    assert not is_running(pid)
    assert not cgroups_of(box.id)
    eventually(lambda: traces() == before and not Path(f"/proc/{pid}").exists(), 5)
    expect(api.get(box.path), 404)


def test_without_capacity_a_create_is_refused(own_server):
    api = own_server.start("--max-memory", "1300M").api
    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(lambda _: api.post("/v1/sandboxes", headers=WAIT), range(5)))
    assert sorted(response.status_code for response in responses) == [202, 202, 503, 503, 503]
    refused = next(response for response in responses if response.status_code == 503)
    assert refused.json()["code"] == "capacity_unavailable"
    assert refused.json()["retryable"]
    assert refused.headers["Retry-After"].isdigit()
    expect(api.get("/readyz"), 503)

    sleeper = api.sandbox(api.sandbox_ids()[0])
    sleeper.do("suspend")
    expect(api.get("/readyz"), 200)
    newcomer = api.create()
    assert sleeper.attempt("wake")["terminal_error_code"] == "capacity_unavailable"
    newcomer.delete()
    sleeper.do("wake")
