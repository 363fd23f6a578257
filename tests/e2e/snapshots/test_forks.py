"""What a child has of its parent, what is its own, and that neither needs the other."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from egress import bearer_rule, policy, set_policy, store_secret
from harness import eventually, vmm_pid
from origins import CLIENT_FIRST, curl

from client import WAIT, Result, expect

# Holds a value that exists only in its memory, and an open file that has no name.
KEEPER = """
secret=$(cat /proc/sys/kernel/random/uuid)
exec 3>/root/open; rm /root/open; echo before >&3
echo $$ $secret
read word; echo $word >&3
echo $$ $secret $(cat /proc/$$/fd/3)
"""


@pytest.mark.main_path
def test_processes_and_their_open_files_go_on_in_each_child(sandbox):
    keeper = sandbox.start(KEEPER, interactive=True)
    pid = expect(sandbox.api.get(keeper.path), 200)["pid"]
    children = sandbox.fork(2)
    greetings = set()
    for box in (*children, sandbox):
        listed = expect(box.api.get(f"{box.path}/processes"), 200)["data"]
        assert [(each["process_id"], each["pid"]) for each in listed] == [(keeper.id, pid)]
        own = box.adopt(keeper.id)
        with own.attach() as events:
            expect(own.post("input", content=f"{box.id}\n"), 200)
            result = Result(list(events))
        first, second = result.stdout.decode().splitlines()
        assert (second, result.exit_code) == (f"{first} before {box.id}", 0)
        greetings.add(first)
    assert len(greetings) == 1


@pytest.mark.main_path
def test_a_child_has_the_parents_record_and_files_and_then_its_own(api):
    parent = api.create(env={"A": "inherited"}, metadata={"k": 1}, idle_timeout="1h")
    parent.sh("echo unsynced > /root/note; echo memory > /dev/shm/note")
    accepted = api.succeed(f"{parent.path}:fork", count=2)
    assert (accepted["sandbox_id"], accepted["operation"]["kind"]) == (parent.id, "fork_sandbox")
    children = [api.sandbox(each) for each in accepted["sandbox_ids"]]
    same = ("state", "metadata", "template_digest", "resolved_resources", "idle_timeout")
    for child in children:
        ours, theirs = child.info(), parent.info()
        assert (ours["parent_id"], theirs.get("parent_id")) == (parent.id, None)
        assert [ours[name] for name in same] == [theirs[name] for name in same]
    for box in (parent, *children):
        box.sh(f"echo {box.id} | tee -a /root/note >> /dev/shm/note; sync")
    for box in (parent, *children):
        script = "echo 3 > /proc/sys/vm/drop_caches; echo $A; cat /root/note /dev/shm/note"
        assert box.sh(script).split() == ["inherited", "unsynced", box.id, "memory", box.id]


def test_a_fork_can_give_other_metadata(api):
    parent = api.create(metadata={"k": 1})
    [child] = api.succeed(f"{parent.path}:fork", metadata={"try": 2})["sandbox_ids"]
    assert (parent.info()["metadata"], api.sandbox(child).info()["metadata"]) == (
        {"k": 1},
        {"try": 2},
    )
    expect(api.post(f"{parent.path}:fork", json={"metadata": {"k" * 129: 1}}), 400)


def test_each_child_has_its_own_names_entropy_and_clock(sandbox):
    names = "hostname; cat /etc/machine-id"
    before = sandbox.sh(f"date -s 2001-01-01 >/dev/null; {names}")
    forked = time.time()
    children = sandbox.fork(2)
    script = f"head -c 16 /dev/urandom | od -An -tx8 | tr -d ' '; {names}"
    values = [value for box in (sandbox, *children) for value in box.sh(script).split()]
    assert len(set(values)) == 9
    assert values[1:3] == before.split()
    for child in children:
        assert forked - 2 < float(child.sh("date +%s.%N")) < time.time() + 2


def memory_of(box):
    """The inodes of the memory file that its VMM maps, and the mappings' Rss and Pss in KiB."""
    smaps = Path(f"/proc/{vmm_pid(box.id)}/smaps").read_text()
    found = re.findall(r" (\d+) +\S*/memory\b.*\n(?:.*\n)*?Rss: +(\d+) kB\nPss: +(\d+)", smaps)
    inodes, resident, proportional = zip(*found, strict=True)
    return set(inodes), sum(map(int, resident)), sum(map(int, proportional))


def test_children_share_the_pages_that_they_only_read(sandbox):
    checksum = sandbox.sh("yes | head -c 48M > /dev/shm/big; cksum /dev/shm/big")
    children = sandbox.fork(3)
    assert {child.sh("cksum /dev/shm/big") for child in children} == {checksum}
    inodes, resident, proportional = zip(*map(memory_of, children), strict=True)
    assert len(set().union(*inodes)) == 1
    assert min(resident) > 48 * 1024
    assert sum(proportional) < 0.7 * sum(resident)


def test_a_sandboxs_secret_serves_its_children_until_it_is_revoked(api, origin, decoy):
    parent = api.create()
    secret = store_secret(api, "of-the-family", origin.name, scope={"sandbox_id": parent.id})
    set_policy(parent, policy(origin.name, rules=[bearer_rule(origin.name, secret)]))
    (child,) = parent.fork()
    parent.delete()
    (grandchild,) = child.fork()
    assert [curl(box, origin) for box in (child, grandchild)] == ["200", "200"]
    assert curl(child, decoy) == "000"
    expect(api.request("DELETE", f"/v1/secrets/{secret['id']}"), 204)
    assert [curl(box, origin) for box in (child, grandchild)] == ["403", "403"]
    assert [request["authorization"] for request in origin.requests] == ["Bearer of-the-family"] * 2


def test_a_sandboxs_secret_goes_with_the_last_of_its_family(api):
    parent = api.create()
    secret = store_secret(api, "value", "a.test", scope={"sandbox_id": parent.id})
    (child,) = parent.fork()
    for box, status in ((parent, 200), (child, 404)):
        box.delete()
        expect(api.get(f"/v1/secrets/{secret['id']}"), status)


def test_children_get_the_policy_that_was_asked_for_before_the_fork(api, origin, decoy):
    parent = api.create(network_policy=policy(decoy.name))
    change = {"network_policy": {"mode": "set", "policy": policy(origin.name)}}
    # The suspend keeps the change waiting until the fork has been accepted.
    for verb in ("suspend", "wake"):
        expect(api.post(f"{parent.path}:{verb}"), 202)
    expect(api.request("PATCH", parent.path, json=change), 202)
    (child,) = parent.fork()
    set_policy(parent, policy(decoy.name))
    assert (curl(child, origin), curl(child, decoy)) == ("200", "000")


def test_a_connection_is_reset_in_the_child_and_goes_on_in_the_parent(api, origin):
    parent = api.create(network_policy=policy(origin.address))
    script = f"""exec 3<>/dev/tcp/{origin.address}/{CLIENT_FIRST}
        printf '\\0\\n' >&3; head -c2 <&3; read; echo again >&3 && head -c6 <&3"""
    talker = parent.start(["bash", "-c", script], interactive=True)
    (child,) = parent.fork()
    for box, said in ((child, b"\0\n"), (parent, b"\0\nagain\n")):
        own = box.adopt(talker.id)
        expect(own.post("input", content=b"\n"), 200)
        assert own.finish().stdout == said
    assert origin.raw == b"\0\nagain\n"


def test_a_fork_in_the_middle_of_output_loses_no_byte(sandbox):
    seen, children = [], []
    with sandbox.command("seq 1000000").attach() as events:
        for event in events:
            seen.append(event)
            if len(seen) in (10, 40):
                children += sandbox.fork()
    assert len(children) == 2
    is_whole = Result(seen).stdout == "".join(f"{n}\n" for n in range(1, 1000001)).encode()
    assert (is_whole, Result(seen).exit_code) == (True, 0)


def test_commands_sent_during_a_fork_run_once(sandbox):
    count = 0
    with ThreadPoolExecutor() as pool:
        forks = pool.submit(lambda: [sandbox.fork() for _ in range(3)])
        while not forks.done():
            count += 1
            assert sandbox.sh("echo >> /root/lines; wc -l < /root/lines") == str(count)
    assert [child.sh("echo fine") for (child,) in forks.result()] == ["fine"] * 3


@pytest.mark.parametrize("doomed", range(3), ids=["parent", "child", "grandchild"])
def test_any_member_of_a_family_can_go(server, sandbox, doomed):
    family = [sandbox]
    for generation in range(2):
        family[-1].sh(f"echo {generation} | tee -a /root/line >> /dev/shm/line")
        family += family[-1].fork()
    assert family[2].info()["parent_id"] == family[1].id
    lines = dict(zip(family, (["0"], ["0", "1"], ["0", "1"]), strict=True))
    family.pop(doomed).delete()
    for box in family:
        box.do("suspend", "wake")
        assert box.sh("cat /root/line /dev/shm/line").split() == lines[box] * 2
        box.delete()
    assert [box.id for box in lines if (server.state / "machines" / box.id).exists()] == []


@pytest.mark.parametrize(("verb", "state"), [("pause", "paused"), ("suspend", "suspended")])
def test_a_sleeping_parent_has_running_children_and_sleeps_on(sandbox, verb, state):
    sandbox.sh("echo kept > /dev/shm/note")
    sandbox.do(verb)
    children = sandbox.fork(2)
    assert [box.state() for box in (sandbox, *children)] == [state, "running", "running"]
    assert {box.sh("cat /dev/shm/note") for box in (*children, sandbox)} == {"kept"}


def test_a_stopped_sandbox_cannot_fork_and_no_child_is_left(server, api, sandbox):
    sandbox.do("stop")
    before = api.sandbox_ids()
    accepted = expect(api.post(f"{sandbox.path}:fork", json={"count": 2}, headers=WAIT), 202)
    assert accepted["operation"]["terminal_error_code"] == "conflict"
    eventually(lambda: api.sandbox_ids() == before)
    for child in accepted["sandbox_ids"]:
        expect(api.get(api.sandbox(child).path), 404)
        assert not (server.state / "machines" / child).exists()
    assert sandbox.state() == "stopped"


def test_a_child_takes_commands_as_soon_as_the_fork_is_accepted(api, sandbox):
    sandbox.sh("echo kept > /dev/shm/note")
    (child,) = expect(api.post(f"{sandbox.path}:fork", json={"count": 1}), 202)["sandbox_ids"]
    assert api.sandbox(child).sh("cat /dev/shm/note") == "kept"


def test_a_repeated_fork_makes_no_more_children(api, sandbox):
    def fork(count):
        headers = {"Idempotency-Key": sandbox.id, **WAIT}
        return api.post(f"{sandbox.path}:fork", json={"count": count}, headers=headers)

    before = api.sandbox_ids()
    with ThreadPoolExecutor() as pool:
        first, *others = (expect(response, 202) for response in pool.map(fork, [2] * 3))
    assert [*others, expect(fork(2), 202)] == [first] * 3
    assert expect(fork(1), 409)["code"] == "idempotency_conflict"
    assert sorted(api.sandbox_ids()) == sorted(before + first["sandbox_ids"])


def test_without_room_for_all_children_there_are_none(own_server):
    api = own_server.start("--max-memory", "1900M").api
    parent = api.create()
    for count in (100, 3):
        refusal = expect(api.post(f"{parent.path}:fork", json={"count": count}), 503)
        assert (refusal["code"], api.sandbox_ids()) == ("capacity_unavailable", [parent.id])
    children = parent.fork(2)
    expect(api.post("/v1/sandboxes"), 503)
    children[0].delete()
    assert parent.fork()[0].sh("echo fits") == "fits"
