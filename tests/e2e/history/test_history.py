"""The history that every sandbox has."""

import json
import uuid

import pytest
from accounts import new_key
from approvals import approve, await_questions, meanwhile
from e2b_wire import E2b
from egress import policy, set_policy
from guest_files import Files
from harness import eventually, printed, refusal, unique_name
from origins import curl
from sockets import BASH
from steps import last_step, output_of_step, steps_of

from client import Session, expect


@pytest.mark.main_path
def test_steps_say_what_was_done_and_by_whom(server, api, origin, decoy):
    name, key = unique_name(), new_key(api)
    box = api.with_key(key["secret"]).create(name=name)
    set_policy(box, policy(origin.name))
    Files(box).write("/tmp/note", b"noted")
    script = f"curl -s https://{origin.name}/a; curl -s https://{decoy.name}/; echo no >&2; exit 3"
    assert box.run(script, cwd="/tmp").exit_code == 3
    command = last_step(box)
    box.do("pause")
    box.delete()

    steps = steps_of(box)
    assert [(step["kind"], step.get("action")) for step in steps] == [
        ("state", "create"),
        ("policy", "update"),
        ("file", "write"),
        ("command", None),
        ("state", "pause"),
        ("state", "delete"),
    ]
    assert [step["step"] for step in steps] == [1, 2, 3, 4, 5, 6]
    assert {step["key_id"] for step in steps} == {key["api_key"]["id"]}
    assert origin.name in json.dumps(steps[1]["network_policy"])
    assert (steps[2]["path"], steps[2]["size"]) == ("/tmp/note", 5)
    assert command["command"] == ["sh", "-c", script]
    assert (command["cwd"], command["exit_code"]) == ("/tmp", 3)
    egress = {(each["host"], each["decision"]) for each in steps[3]["egress"]}
    assert egress == {(origin.name, "allow"), (decoy.name, "deny")}
    assert output_of_step(box, command, stream="stderr") == b"no\n"

    table = printed(server, "history", name).splitlines()
    assert "exit 3" in table[4]
    assert f"{decoy.name}(denied)" in table[4]
    lines = printed(server, "history", "--json", name).splitlines()
    assert [json.loads(line) for line in lines] == steps
    assert printed(server, "history", name, "4") == "hellono"
    assert "no such step" in refusal(server, "history", name, "7")

    printed(server, "history", "--purge", name)
    expect(api.get(f"{box.path}/history"), 404)


def test_e2bs_calls_are_steps_too(server, api):
    with E2b(server) as e2b:
        envd = e2b.create()
        envd.request("POST", "/files?path=/tmp/sent", files={"file": b"sent"}).raise_for_status()
        envd.sh("cat /tmp/sent")
    box = api.sandbox(envd.native_id)
    assert last_step(box, "file")["path"] == "/tmp/sent"
    assert output_of_step(box, last_step(box)) == b"sent"


def test_a_question_and_its_answer_are_steps(api, origin):
    box = api.create(network_policy=policy(default="ask"))
    status = meanwhile(curl, box, origin)
    approve(api, *await_questions(box))
    assert status.result() == "200"
    asked, answered = steps_of(box, "approval")
    assert (asked["host"], asked["key_id"]) == (origin.name, None)
    assert (answered["action"], answered["key_id"]) == ("approve", last_step(box)["key_id"])


def test_another_organisation_sees_nothing(shared_sandbox, stranger):
    shared_sandbox.sh("echo private")
    step = last_step(shared_sandbox)["step"]
    for below in ("", f"/{step}", f"/{step}/output"):
        expect(stranger.get(f"{shared_sandbox.path}/history{below}"), 404)
    assert expect(stranger.get("/v1/histories"), 200)["data"] == []


def test_no_value_of_a_variable_is_kept(api):
    own, passed = uuid.uuid4().hex, uuid.uuid4().hex
    box = api.create(env={"OWN": own})
    script = f"echo $OWN; printf {passed[:9]}; sleep .2; echo {passed[9:]} # {passed}"
    assert box.sh(script, env={"PASSED": passed}).split() == [own, passed]
    step = last_step(box)
    assert "PASSED" in step["variables"]
    assert output_of_step(box, step) == b"*" * 32 + b"\n" + b"*" * 32 + b"\n"
    whole = json.dumps(steps_of(box))
    assert own not in whole
    assert passed not in whole


def test_a_value_that_a_kill_cuts_short_is_masked(shared_sandbox):
    script = 'printf %.11s "$VALUE"; kill -KILL $$'
    shared_sandbox.run(script, env={"VALUE": "correct-horse"})
    assert output_of_step(shared_sandbox, last_step(shared_sandbox)) == b"*" * 11


def test_a_flood_keeps_its_start_and_its_end(shared_sandbox):
    shared_sandbox.sh("seq 300000")
    step = last_step(shared_sandbox)
    kept = output_of_step(shared_sandbox, step)
    assert step["output_bytes"] == 1988895
    assert kept.startswith(b"1\n2\n")
    assert kept.endswith(b"299999\n300000\n")
    assert len(kept) < 66 << 10


def test_a_command_that_nobody_reads_still_ends(shared_sandbox):
    unread = shared_sandbox.start("echo read; sleep .5; echo unread; exit 7")
    step = last_step(shared_sandbox)
    assert (step["process_id"], step["exit_code"]) == (unread.id, 7)
    assert output_of_step(shared_sandbox, step) == b"read\nunread\n"
    assert unread.finish().stdout == b"read\nunread\n"


def test_a_terminal_keeps_its_output_and_not_its_input(server, shared_sandbox):
    with Session(shared_sandbox, "terminal", **BASH).socket() as socket:
        socket.expect(b"ready> ")
        socket.type(b"read -sp $((6 * 7)): word; exit 5\n")
        socket.expect(b"42:")
        socket.type(b"unspoken\n")
        socket.until("process_exited")
    step = last_step(shared_sandbox, "terminal")
    assert step["exit_code"] == 5
    cast = printed(server, "history", "--asciicast", shared_sandbox.id, str(step["step"]))
    header, *events = map(json.loads, cast.splitlines())
    assert (header["version"], header["width"]) == (2, step["columns"])
    shown = "".join(text for _, _, text in events)
    assert "42:" in shown
    assert "unspoken" not in shown
    times = [time for time, _, _ in events]
    assert times == sorted(times)


def test_output_cannot_command_the_readers_terminal(server, shared_sandbox):
    shared_sandbox.sh(["printf", "\x1b]0;title\x07"])
    step = str(last_step(shared_sandbox)["step"])
    assert "\x1b" not in printed(server, "history", shared_sandbox.id)
    assert "\x1b" not in printed(server, "history", shared_sandbox.id, step)
    assert printed(server, "history", "--raw", shared_sandbox.id, step) == "\x1b]0;title\x07"


def test_a_command_goes_on_across_a_restart(own_server):
    box = own_server.start().api.create()
    command = box.start("echo before; until [ -e /tmp/go ]; do sleep .1; done; echo after")
    own_server.restart()
    Files(box).write("/tmp/go", b"")
    eventually(lambda: steps_of(box, "command")[-1]["outcome"] != "running", 60)
    step = last_step(box)
    assert (step["process_id"], step["exit_code"]) == (command.id, 0)
    assert output_of_step(box, step) == b"before\nafter\n"
