"""Idle policies. That a sandbox stays awake is shown by a witness with a later deadline."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from harness import PATIENCE, cgroups_of, eventually
from sockets import BASH
from websockets.exceptions import InvalidStatus

from client import Session, details, expect

SOON, LATER = f"{PATIENCE}s", f"{2 * PATIENCE}s"
SETS = {
    "access_idle": {"kind": "inactivity", "activity_source": "access"},
    "command_idle": {"kind": "inactivity", "activity_source": "command"},
}


def idle_policy(*stages, wake=()):
    """A stage is (at, action), or (at, action, condition set)."""
    stages = [
        {"at": at, "action": action, "condition_set": name[0] if name else "access_idle"}
        for at, action, *name in stages
    ]
    used = {stage["condition_set"] for stage in stages}
    sets = {name: SETS[name] for name in SETS if name in used}
    return {"wake": {"on": list(wake)}, "condition_sets": sets, "stages": stages}


def change(box, **how):
    assert box.api.operate("PATCH", box.path, json={"auto_lifecycle": how})["state"] == "succeeded"


def reaches(box, state):
    eventually(lambda: box.state() == state)


def is_gone(box):
    return box.api.get(box.path).status_code == 404


def outlast(api, meanwhile=lambda: None):
    """Returns once a deadline of LATER from now has been acted on."""
    witness = api.create(idle_timeout=LATER, idle_action="delete")
    eventually(lambda: (meanwhile(), is_gone(witness))[1])


def history(box, end):
    """The operations that succeeded, up to the delete that `end` brings about."""
    with box.api.follow(f"{box.path}/lifecycle-events") as events:
        end()
        done = [data["operation_id"] for _, name, data in events if name == "operation.completed"]
    return [box.api.operation(each) for each in done]


def kinds_of(operations):
    return [operation["kind"].removesuffix("_sandbox") for operation in operations]


def end_of(operation):
    return datetime.fromisoformat(operation["completed_at"]).timestamp()


@pytest.mark.main_path
def test_stages_follow_one_another(sandbox):
    due = {"none": 0.5, "pause": 1, "suspend": 2, "stop": 4, "delete": 5}
    stages = [(f"{at * PATIENCE}s", action) for action, at in due.items()]
    done = history(sandbox, lambda: change(sandbox, mode="set", policy=idle_policy(*stages)))
    ends = dict(zip(kinds_of(done), map(end_of, done), strict=True))
    expected = ["create", "update"]
    for action in ("pause", "suspend", "stop"):
        # On a busy host the stage before can overrun. Only then may the server skip this one.
        overran = ends[expected[-1]] - ends["create"] > due[action] * PATIENCE
        assert action in ends or overran
        if action in ends:
            expected.append(action)
    assert kinds_of(done) == [*expected, "delete"]
    assert is_gone(sandbox)


@pytest.mark.main_path
def test_the_shorthand_suspends_and_access_wakes(api):
    box = api.create(idle_timeout=SOON)
    info = box.info()
    assert (info["idle_timeout"], info["idle_action"]) == (SOON, "suspend")
    assert info.get("expires_at") is None
    box.sh("echo kept > /dev/shm/note; sleep 300 &")
    reaches(box, "suspended")
    assert not cgroups_of(box.id)
    assert expect(api.get(f"{box.path}/processes"), 200)["data"] == []
    assert box.sh("cat /dev/shm/note; pgrep -c sleep").split() == ["kept", "1"]
    reaches(box, "suspended")


def test_reading_about_a_sandbox_is_not_access(api):
    box = api.create(idle_timeout=LATER, idle_action="delete")
    info = box.info()
    assert info["idle_action"] == "delete"
    assert datetime.fromisoformat(info["expires_at"]) > datetime.fromisoformat(info["created_at"])
    with api.follow(f"{box.path}/lifecycle-events"):
        paths = (box.path, f"{box.path}/stats", f"{box.path}/snapshots")
        eventually(lambda: {api.get(path).status_code for path in paths} == {404})


def test_a_running_command_keeps_it_awake_even_unwatched_and_in_a_child(api):
    parent = api.create(auto_lifecycle=idle_policy((SOON, "pause"), wake=["access"]))
    command = parent.start("echo up; exec sleep 300")
    family = [parent, *parent.fork()]
    outlast(api)
    assert [box.state() for box in family] == ["running"] * 2
    for box in family:
        expect(api.post(f"{box.path}/processes/{command.id}:kill"), 200)
    eventually(lambda: {box.state() for box in family} == {"paused"})


def test_access_holds_off_access_idle_but_not_command_idle(api):
    boxes = [api.create(), api.create()]
    for box, name in zip(boxes, SETS, strict=True):
        change(box, mode="set", policy=idle_policy((LATER, "pause", name)))

    def touch():
        return [api.get(f"{box.path}/processes").status_code for box in boxes]

    outlast(api, touch)
    eventually(lambda: touch() == [200, 409])
    assert [box.state() for box in boxes] == ["running", "paused"]
    reaches(boxes[0], "paused")


def test_of_several_sets_the_lowest_action_that_all_have_reached_applies(api):
    def create(at, action):
        return api.create(auto_lifecycle=idle_policy((SOON, "stop"), (at, action, "command_idle")))

    held, lowered = create("1h", "stop"), create(SOON, "pause")
    outlast(api)
    reaches(lowered, "paused")
    assert held.state() == "running"


@pytest.mark.parametrize(("verb", "state"), [("pause", "paused"), ("suspend", "suspended")])
@pytest.mark.parametrize(
    ("wake", "access", "command"),
    [([], 409, 409), (["command"], 409, 201), (["access"], 200, 201)],
)
def test_what_wakes_a_sandbox(api, verb, state, wake, access, command):
    box = api.create(auto_lifecycle=idle_policy(("1h", "suspend"), wake=wake))
    for method, route, status in (("GET", "processes", access), ("POST", "commands", command)):
        box.do(verb)
        body = {"command": ["true"]} if method == "POST" else None
        reply = expect(api.request(method, f"{box.path}/{route}", json=body), status)
        if status == 409:
            assert (details(reply)["state"], box.state()) == (state, state)
        else:
            reaches(box, "running")


def test_an_attach_wakes_a_sandbox(api):
    box = api.create(idle_timeout="1h")
    command = box.command("echo late")
    box.do("suspend")
    assert command.finish().stdout == b"late\n"


def test_ten_commands_at_once_cause_one_wake(sandbox):
    sandbox.do("suspend")
    with ThreadPoolExecutor(10) as pool:
        said = list(pool.map(lambda n: sandbox.sh(f"echo {n}"), range(10)))
    assert said == [str(n) for n in range(10)]
    assert kinds_of(history(sandbox, sandbox.delete)) == ["create", "suspend", "wake", "delete"]


def test_a_command_behind_a_suspend_wakes_it_again(api, sandbox):
    suspend = expect(api.post(f"{sandbox.path}:suspend"), 202)
    assert sandbox.sh("echo awake") == "awake"
    assert api.operation(suspend["operation_id"])["state"] == "succeeded"


def test_nothing_starts_a_stopped_sandbox(api, sandbox):
    sandbox.do("stop")
    refusal = expect(api.post(f"{sandbox.path}/commands", json={"command": ["true"]}), 409)
    assert details(refusal)["wake"] == f"POST {sandbox.path}:start"
    assert sandbox.state() == "stopped"


def test_an_empty_policy_turns_it_all_off_and_the_default_comes_back(api):
    box = api.create(idle_timeout=LATER)
    change(box, mode="set", policy={})
    outlast(api)
    assert (box.state(), box.info().get("idle_timeout")) == ("running", None)
    box.do("pause")
    expect(api.post(f"{box.path}/commands", json={"command": ["true"]}), 409)
    change(box, mode="inherit_template_default")
    assert box.sh("echo awake") == "awake"


@pytest.mark.main_path
def test_set_timeout_moves_the_deadline_either_way(api, sandbox):
    def set_timeout(box, timeout):
        return expect(api.post(f"{box.path}:set_timeout", json={"timeout": timeout}), 200)

    spared = api.create(idle_timeout=LATER, idle_action="delete")
    asked = time.time()
    reply = set_timeout(spared, "1h")
    assert (reply["sandbox_id"], reply["idle_timeout"]) == (spared.id, "3600s")
    assert asked - 1 < datetime.fromisoformat(reply["expires_at"]).timestamp() - 3600 < time.time()
    assert set_timeout(sandbox, SOON).get("expires_at") is None
    outlast(api)
    reaches(sandbox, "suspended")
    assert (spared.state(), spared.info()["expires_at"]) == ("running", reply["expires_at"])


def test_set_timeout_needs_a_policy_of_one_timeout(api, sandbox):
    for wanted in (
        {},
        idle_policy(("1h", "pause")),
        idle_policy(("1h", "suspend", "command_idle")),
        idle_policy(("1h", "suspend"), ("2h", "delete")),
    ):
        change(sandbox, mode="set", policy=wanted)
        expect(api.post(f"{sandbox.path}:set_timeout", json={"timeout": "1h"}), 412)


@pytest.mark.parametrize(
    ("wanted", "status"),
    [
        (idle_policy(("2h", "pause"), ("1h", "suspend")), 400),
        (idle_policy(("1h", "pause"), ("60m", "suspend")), 400),
        (idle_policy(("1h", "suspend"), ("2h", "pause")), 400),
        (idle_policy(*((f"{n + 1}h", "pause") for n in range(101))), 400),
        (idle_policy(("0s", "pause")), 400),
        ({**idle_policy(("1h", "pause")), "condition_sets": {}}, 400),
        ({"condition_sets": {"access_idle": SETS["command_idle"]}}, 400),
        (idle_policy(("1h", "hibernate")), 422),
        (idle_policy(wake=["noise"]), 422),
        ({"stages": [{}]}, 422),
    ],
)
def test_a_bad_policy_is_refused(api, shared_sandbox, wanted, status):
    body = {"auto_lifecycle": {"mode": "set", "policy": wanted}}
    expect(api.request("PATCH", shared_sandbox.path, json=body), status)
    expect(api.post("/v1/sandboxes", json={"auto_lifecycle": wanted}), status)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"idle_timeout": "1h", "auto_lifecycle": {}}, 400),
        ({"idle_action": "delete", "auto_lifecycle": {}}, 400),
        ({"idle_timeout": "1h", "idle_action": "pause"}, 422),
    ],
)
def test_a_bad_shorthand_is_refused(api, body, status):
    expect(api.post("/v1/sandboxes", json=body), status)


def test_deadlines_outlast_the_server_and_pass_while_it_is_down(own_server):
    api = own_server.start().api
    distant = api.create(idle_timeout="1h", idle_action="delete")
    busy, due = api.create(), api.create()
    busy.start("echo up; exec sleep 300")
    for box in (busy, due):
        expect(api.post(f"{box.path}:set_timeout", json={"timeout": LATER}), 200)
    deadline = distant.info()["expires_at"]
    own_server.stop(signal.SIGKILL)
    time.sleep(2 * PATIENCE)
    own_server.start_again()
    reaches(due, "suspended")
    outlast(api)
    assert (distant.info()["expires_at"], busy.state()) == (deadline, "running")


def test_a_shell_counts_only_while_it_is_attached_or_at_work(sandbox):
    terminal = Session(sandbox, "terminal", **BASH)
    pausing = idle_policy((SOON, "pause"), wake=["access"])
    with terminal.socket() as shell:
        shell.expect(rb"ready> ")
        [copy] = sandbox.fork()
        for box in (sandbox, copy):
            change(box, mode="set", policy=pausing)
        reaches(copy, "paused")
        outlast(sandbox.api)
        assert sandbox.state() == "running"
        shell.type(b"sh -c 'echo go$((1+1)); exec sleep 999'\n")
        shell.expect(rb"go2")
    outlast(sandbox.api)
    assert sandbox.state() == "running"
    sandbox.sh("pkill sleep")
    reaches(sandbox, "paused")

    with pytest.raises(InvalidStatus, match="409"), terminal.socket("?wake=false"):
        pass
    assert sandbox.state() == "paused"
