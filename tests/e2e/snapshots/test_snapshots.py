"""Snapshots: taking them, creating from them, rolling back to them, and collecting them."""

import time
import uuid
from functools import partial

import pytest
from accounts import new_client, new_org
from egress import policy, set_policy
from harness import PATIENCE, eventually

from client import WAIT, Result, expect

NOTES = "cat /root/note /dev/shm/note 2>/dev/null; true"


@pytest.fixture(autouse=True)
def no_snapshot_is_left(api):
    before = set(api.snapshot_ids())
    yield
    for snapshot_id in set(api.snapshot_ids()) - before:
        api.request("DELETE", f"/v1/snapshots/{snapshot_id}")


def write(box, word):
    """Once to its disk, unsynced, and once to its memory."""
    box.sh(f"echo {word} | tee /root/note > /dev/shm/note")


def notes(box):
    return box.sh(NOTES).split()


def record(api, snapshot_id):
    return expect(api.get(f"/v1/snapshots/{snapshot_id}"), 200)


def folders(server):
    return {folder.name for folder in server.state.glob("snapshots/*")}


def refusal(api, path, **body):
    """The error's code, whether it comes at once or ends the operation."""
    reply = api.post(path, json=body, headers=WAIT).json()
    return reply["operation"]["terminal_error_code"] if "operation" in reply else reply["code"]


@pytest.mark.main_path
def test_records_are_listed_read_and_deleted_by_either_route(server, api, sandbox):
    other = api.create()
    full = sandbox.snapshot(label="v1.0-a")
    foreign = other.snapshot(snapshot_type="disk")
    disk = sandbox.snapshot(snapshot_type="disk")
    assert api.snapshot_ids(sandbox.path) == [disk, full]
    assert api.snapshot_ids()[:3] == [disk, foreign, full]
    page = expect(api.get(f"{sandbox.path}/snapshots", params={"limit": 1}), 200)
    rest = expect(api.get(f"{sandbox.path}/snapshots", params={"cursor": page["next_cursor"]}), 200)
    small, big = page["data"] + rest["data"]
    assert big == record(api, full) == expect(api.get(f"{sandbox.path}/snapshots/{full}"), 200)
    assert (big["snapshot_type"], big["label"], big["state"]) == ("full", "v1.0-a", "ready")
    assert (small["snapshot_type"], small["label"], small["state"]) == ("disk", None, "ready")
    assert big["sandbox_id"] == sandbox.id
    assert big["template_digest"] == sandbox.info()["template_digest"]
    assert big["size_bytes"] > small["size_bytes"] > 0
    assert big["paused_ms"] > 0

    for method in ("GET", "DELETE"):
        expect(api.request(method, f"{sandbox.path}/snapshots/{foreign}"), 404)
    assert folders(server) >= {full, disk, foreign}
    for path in (f"{sandbox.path}/snapshots/{full}", f"/v1/snapshots/{disk}"):
        expect(api.request("DELETE", path), 204)
        expect(api.request("DELETE", path), 404)
        expect(api.get(path), 404)
    eventually(lambda: folders(server) & {full, disk, foreign} == {foreign})


def test_a_repeated_request_takes_one_snapshot(api, sandbox):
    def take(label):
        headers = {"Idempotency-Key": sandbox.id, **WAIT}
        return api.post(f"{sandbox.path}/snapshots", json={"label": label}, headers=headers)

    first = expect(take("a"), 202)
    assert expect(take("a"), 202) == first
    assert expect(take("b"), 409)["code"] == "idempotency_conflict"
    assert api.snapshot_ids(sandbox.path) == [first["snapshot_id"]]


@pytest.mark.parametrize(("verb", "state"), [("pause", "paused"), ("suspend", "suspended")])
def test_a_snapshot_of_a_sleeper_has_its_memory_and_lets_it_sleep(api, sandbox, verb, state):
    write(sandbox, "asleep")
    sandbox.do(verb)
    snapshot = sandbox.snapshot()
    assert sandbox.state() == state
    assert notes(api.create(snapshot=snapshot)) == notes(sandbox) == ["asleep"] * 2


def test_a_stopped_sandbox_gives_a_disk_snapshot(api, sandbox):
    sandbox.do("stop")
    assert record(api, sandbox.snapshot())["snapshot_type"] == "disk"
    assert sandbox.attempt("checkpoint")["terminal_error_code"] == "conflict"
    assert sandbox.state() == "stopped"


@pytest.mark.main_path
def test_a_full_snapshot_outlives_its_sandbox_and_starts_others(api):
    source = api.create(env={"A": "saved"}, network_policy=policy("a.test"))
    write(source, "then")
    reader = source.start("echo up; read word; echo $word", interactive=True)
    name, snapshot = source.sh("hostname"), source.snapshot()
    write(source, "later")
    source.delete()
    plain = api.create(snapshot=snapshot)
    changed = api.create(snapshot=snapshot, env={"A": "own"}, network_policy={})
    for box, value, allowed in ((plain, "saved", [{"domain": "a.test"}]), (changed, "own", [])):
        assert (notes(box), box.sh("echo $A")) == (["then"] * 2, value)
        assert expect(api.get(f"{box.path}/network-policy"), 200)["egress"]["allow"] == allowed
        write(box, "mine")
    assert len({name, plain.sh("hostname"), changed.sh("hostname")}) == 3
    own = plain.adopt(reader.id)
    expect(own.post("input", content=b"on\n"), 200)
    assert own.finish().stdout == b"up\non\n"


def test_a_disk_snapshot_has_unsynced_files_and_no_memory(api, sandbox):
    write(sandbox, "then")
    snapshot = sandbox.snapshot(snapshot_type="disk")
    write(sandbox, "later")
    assert notes(api.create(snapshot=snapshot)) == ["then"]


def test_a_label_names_its_newest_snapshot(api, sandbox):
    label, taken = uuid.uuid4().hex, []
    for word in ("older", "newer"):
        write(sandbox, word)
        taken.append(sandbox.snapshot(label=label))
    assert notes(api.create(snapshot=label)) == ["newer"] * 2
    expect(api.request("DELETE", f"/v1/snapshots/{taken[1]}"), 204)
    sandbox.rollback(label)
    assert notes(sandbox) == ["older"] * 2


def test_a_snapshot_comes_in_place_of_a_template_and_resources(api, sandbox):
    snapshot, before = sandbox.snapshot(snapshot_type="disk"), api.sandbox_ids()
    for more in ({"template": "seed"}, {"resources": {"vcpu": 2}}):
        expect(api.post("/v1/sandboxes", json={"snapshot": snapshot, **more}), 400)
    assert refusal(api, "/v1/sandboxes", snapshot="absent") == "not_found"
    assert api.sandbox_ids() == before


def test_deleting_a_snapshot_harms_nothing_that_was_accepted_before(server, api, sandbox):
    write(sandbox, "then")
    snapshot = sandbox.snapshot()
    write(sandbox, "later")
    for verb in ("suspend", "wake"):
        expect(api.post(f"{sandbox.path}:{verb}"), 202)
    accepted = [
        expect(api.post(f"{sandbox.path}:rollback", json={"snapshot_name": snapshot}), 202),
        expect(api.post("/v1/sandboxes", json={"snapshot": snapshot}), 202),
    ]
    expect(api.request("DELETE", f"/v1/snapshots/{snapshot}"), 204)
    assert [api.operation(each["operation_id"])["state"] for each in accepted] == ["succeeded"] * 2
    eventually(lambda: snapshot not in folders(server))
    for box in (api.sandbox(each["sandbox_id"]) for each in accepted):
        box.do("suspend", "wake")
        assert notes(box) == ["then"] * 2


@pytest.mark.main_path
def test_a_full_rollback_from_each_state(api, sandbox):
    write(sandbox, "then")
    name, snapshot = sandbox.sh("hostname"), sandbox.snapshot()
    for verbs, restart, state in [
        ([], False, "running"),
        (["pause"], False, "suspended"),
        (["suspend"], False, "suspended"),
        (["stop"], False, "suspended"),
        (["kill"], True, "running"),
    ]:
        write(sandbox, "later")
        sandbox.do(*verbs)
        sandbox.rollback(snapshot, auto_restart=restart)
        assert (sandbox.state(), notes(sandbox)) == (state, ["then"] * 2), verbs
    assert sandbox.sh("hostname") == name


def test_a_rollback_rescues_a_failed_sandbox(sandbox):
    write(sandbox, "then")
    snapshot = sandbox.snapshot()
    sandbox.run("echo c > /proc/sysrq-trigger")
    eventually(lambda: sandbox.state() == "failed")
    assert record(sandbox.api, sandbox.snapshot())["snapshot_type"] == "disk"
    sandbox.rollback(snapshot, auto_restart=True)
    assert (sandbox.info()["failure_code"], notes(sandbox)) == (None, ["then"] * 2)


def test_a_disk_rollback_stops_the_sandbox_unless_asked_to_restart_it(sandbox):
    write(sandbox, "then")
    snapshot, memory = sandbox.snapshot(snapshot_type="disk"), sandbox.snapshot()
    for verbs in ([], ["pause"], ["suspend"], ["stop"]):
        sandbox.do(*verbs)
        sandbox.rollback(snapshot)
        assert sandbox.state() == "stopped", verbs
        sandbox.rollback(memory, auto_restart=True)
    write(sandbox, "later")
    sandbox.rollback(snapshot, auto_restart=True)
    assert (sandbox.state(), notes(sandbox)) == ("running", ["then"])


def test_a_rollback_swaps_the_processes_and_keeps_the_policy(api):
    box = api.create(network_policy=policy("old.test"))
    earlier = box.start("echo up; read word; echo $word", interactive=True)
    snapshot = box.snapshot()
    expect(earlier.post("kill"), 200)
    assert earlier.finish().exit_code == 137
    set_policy(box, policy("new.test"))
    with box.command("echo up; exec sleep 300").attach() as events:
        next(event for event in events if event["type"] == "stdout")
        box.rollback(snapshot)
        assert Result(list(events)).types[-2:] == ["error", "closed"]
    assert box.run(["pgrep", "sleep"]).exit_code == 1
    revived = box.adopt(earlier.id)
    expect(revived.post("input", content=b"again\n"), 200)
    assert revived.finish().stdout == b"up\nagain\n"
    allowed = expect(api.get(f"{box.path}/network-policy"), 200)["egress"]["allow"]
    assert allowed == [{"domain": "new.test"}]


def test_anothers_snapshot_is_taken_only_by_id_and_of_the_same_size(api, sandbox):
    other, small = api.create(), api.create(resources={"disk_mib": 64})
    write(sandbox, "mine")
    write(other, "theirs")
    name, theirs = sandbox.sh("hostname"), other.snapshot(label="theirs")
    path = f"{sandbox.path}:rollback"
    assert refusal(api, path, snapshot_name="theirs") == "not_found"
    assert refusal(api, path, snapshot_name=small.snapshot()) == "failed_precondition"
    assert notes(sandbox) == ["mine"] * 2
    sandbox.rollback(theirs)
    assert (notes(sandbox), sandbox.sh("hostname")) == (["theirs"] * 2, name)


@pytest.mark.main_path
def test_a_checkpoint_is_unlisted_replaces_the_last_and_goes_with_its_sandbox(server, api, sandbox):
    before, listed = folders(server), api.snapshot_ids()
    for word in ("first", "second"):
        write(sandbox, word)
        sandbox.do("checkpoint")
    assert (api.snapshot_ids(sandbox.path), api.snapshot_ids()) == ([], listed)
    eventually(lambda: len(folders(server) - before) == 1)
    write(sandbox, "later")
    sandbox.rollback("checkpoint")
    assert notes(sandbox) == ["second"] * 2
    sandbox.delete()
    eventually(lambda: folders(server) <= before)


@pytest.mark.main_path
def test_periodic_snapshots_keep_the_newest_and_go_with_their_sandbox(server, api, sandbox):
    asked_for, seen = sandbox.snapshot(snapshot_type="disk"), set()

    def periodic():
        listed = expect(api.get(f"{sandbox.path}/snapshots"), 200)["data"]
        ready = [each for each in listed if each["state"] == "ready"]
        found = {each["id"] for each in ready if each["retention_tier"] == "periodic"}
        seen.update(found)
        return found

    api.succeed(f"{sandbox.path}:enable_snapshots", interval=f"{PATIENCE}s", keep=2)
    eventually(lambda: periodic() and len(seen) >= 3)
    sandbox.do("disable_snapshots")
    eventually(lambda: periodic() == folders(server) & seen == set(sorted(seen)[-2:]))
    assert record(api, max(seen))["snapshot_type"] == "disk"
    sandbox.delete()
    eventually(lambda: not folders(server) & seen)
    assert set(api.snapshot_ids()) & {asked_for, *seen} == {asked_for}


def test_periodic_snapshots_are_taken_only_while_enabled_and_running(api):
    disabled, paused = api.create(), api.create()
    paused.do("pause")
    for box in (disabled, paused):
        api.succeed(f"{box.path}:enable_snapshots", interval=f"{PATIENCE}s", snapshot_type="full")
    disabled.do("disable_snapshots")
    before = api.snapshot_ids()
    time.sleep(2 * PATIENCE)
    assert (api.snapshot_ids(), paused.state()) == (before, "paused")
    paused.do("resume")
    taken = eventually(lambda: api.snapshot_ids(paused.path))
    assert record(api, taken[0])["snapshot_type"] == "full"


def test_a_snapshot_is_seen_only_by_keys_that_reach_its_sandbox(api):
    client, org = partial(new_client, api), new_org(api)
    ann, label = client(project="shop", user="ann"), uuid.uuid4().hex
    source = ann.create()
    snapshot = source.snapshot(label=label)
    source.delete()
    for insider in (api, ann, client(project="shop")):
        assert snapshot in insider.snapshot_ids()
    for outsider in (client(org), client(project="blog"), client(project="shop", user="bob")):
        assert outsider.snapshot_ids() == []
        for method in ("GET", "DELETE"):
            expect(outsider.request(method, f"/v1/snapshots/{snapshot}"), 404)
        own = outsider.create()
        codes = {refusal(outsider, "/v1/sandboxes", snapshot=name) for name in (snapshot, label)}
        codes.add(refusal(outsider, f"{own.path}:rollback", snapshot_name=snapshot))
        own.delete()
        assert codes == {"not_found"}
    assert ann.create(snapshot=label).state() == "running"
