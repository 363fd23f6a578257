"""Going back to a step of a recorded sandbox."""

import json

import pytest
from egress import policy
from guest_files import Files
from harness import eventually, printed, refusal
from origins import curl
from sockets import BASH
from steps import checkpoint_after, last_step, steps_of

from client import Session

SLEEPERS = "pgrep -cx sleep || true"


@pytest.fixture
def recorded(api):
    return api.create(record=True)


@pytest.mark.main_path
def test_a_rewind_brings_processes_back_and_can_be_undone(server, api, recorded):
    early = checkpoint_after(recorded, "echo early >/root/f; setsid sleep 1000 >/dev/null 2>&1 &")
    recorded.sh("echo late >/root/f; pkill -x sleep")
    Files(recorded).write("/root/last", b"last")

    undo = json.loads(printed(server, "rewind", "--json", recorded.id, str(early)))["undo_step"]
    assert recorded.sh(f"cat /root/f /root/last; {SLEEPERS}").split() == ["early", "1"]
    assert last_step(recorded, "rewind")["to_step"] == early
    printed(server, "rewind", recorded.id, str(undo))
    assert recorded.sh(f"cat /root/f; {SLEEPERS}; cat /root/last").split() == ["late", "0", "last"]

    branch = api.sandbox(printed(server, "fork", "--at", str(early), recorded.id))
    assert branch.sh(f"cat /root/f; {SLEEPERS}").split() == ["early", "1"]
    assert recorded.sh("cat /root/f") == "late"
    assert api.snapshot_ids(recorded.path) == []
    assert "no such step" in refusal(server, "rewind", recorded.id, "999")


def test_a_diff_shows_the_files_that_changed(server, recorded):
    before = checkpoint_after(recorded, "mkdir -p /w/old; cd /w; seq 3 >kept >edited; touch old/f")
    edits = "cd /w; sed -i s/2/two/ edited; rm -r old /etc/issue; echo new >added; touch kept"
    after = checkpoint_after(recorded, edits)
    recorded.sh("echo later >/w/later")
    shown = printed(server, "diff", "--from", str(before), "--to", str(after), recorded.id)
    listing, patch = shown.split("\n\n", 1)
    assert listing.splitlines() == [
        "D  /etc/issue",
        "A  /w/added",
        "M  /w/edited",
        "D  /w/old/",
        "D  /w/old/f",
    ]
    assert "\n 1\n-2\n+two\n 3" in patch
    assert "diff --git a/w/added b/w/added\n" in patch
    assert "diff --git a/etc/issue b/etc/issue\n" in patch
    names = printed(server, "diff", "--name-status", "--from", str(after), recorded.id, "/w")
    assert names == "A  /w/later"
    assert recorded.api.sandbox_ids().count(recorded.id) == 1
    assert [step["kind"] for step in steps_of(recorded)] == ["state", *["command"] * 3]


def test_a_terminal_gets_a_checkpoint_when_it_has_changed_something(server, api, recorded):
    with Session(recorded, "terminal", **BASH).socket() as socket:
        socket.expect(b"ready> ")
        socket.type(b"echo typed >/root/f\n")
        socket.expect(b"ready> ")
        (step,) = eventually(
            lambda: [s for s in steps_of(recorded, "checkpoint") if s["checkpoint"]]
        )
        assert step["cause"] == "waits_for_input"
        socket.type(b"rm /root/f; echo gone$?\n")
        socket.expect(b"gone0")
    printed(server, "rewind", recorded.id, str(step["step"]))
    assert recorded.sh("cat /root/f; pgrep -cx bash").split() == ["typed", "1"]


def test_an_agent_in_a_terminal_gets_a_checkpoint_while_it_waits_for_a_reply(api, origin):
    origin.hold()
    box = api.create(record=True, network_policy=policy(origin.name))
    # A guest that is idle would get its checkpoint for that.
    turn = f"while :; do :; done & echo edited >/root/f; curl -s https://{origin.name}/"
    with Session(box, "terminal", command=["sh", "-c", turn]).socket() as socket:
        reply = origin.next_stream()
        steps = eventually(lambda: steps_of(box, "checkpoint"))
        reply.respond(b"done")
        socket.expect(b"done")
    assert steps[-1]["cause"] == "waits_for_reply"
    (branch,) = api.succeed(f"{box.path}:fork", at=steps[-1]["step"])["sandbox_ids"]
    assert api.sandbox(branch).sh("cat /root/f") == "edited"


@pytest.mark.slow
def test_the_budget_thins_out_old_checkpoints(api):
    box = api.create(record=True, record_budget_mib=256)
    numbers = [checkpoint_after(box, "head -c 64M /dev/urandom >/root/f; sync") for _ in range(5)]

    def kept():
        return [step["step"] for step in steps_of(box) if step["checkpoint"]]

    eventually(lambda: len(kept()) < 6)
    assert {1, numbers[-1]} <= set(kept())


def test_only_a_recorded_sandbox_goes_back(server, shared_sandbox):
    assert "--record" in refusal(server, "rewind", shared_sandbox.id, "1")
    assert "--record" in refusal(server, "fork", "--at", "1", shared_sandbox.id)
    assert "--record" in refusal(server, "diff", "--from", "1", shared_sandbox.id)
    assert "--record" in refusal(server, "replay", shared_sandbox.id)


def test_a_read_only_fork_can_fetch_but_not_change(server, api, origin, decoy):
    model, forge = origin, decoy
    parent = api.create(network_policy=policy(model.name, forge.name))
    flags = ("--read-only-network", "--except", model.name)
    child = api.sandbox(printed(server, "fork", *flags, parent.id))
    grandchild = child.fork()[0]

    def post(box, host):
        return box.sh(f"curl -so /dev/null -w %{{http_code}} -d x https://{host.name}/pulls")

    assert [curl(child, forge), post(child, model)] == ["200", "200"]
    assert [post(child, forge), post(grandchild, forge)] == ["403", "403"]
    assert [request[":method"] for request in forge.requests] == ["GET"]
    assert post(parent, forge) == "200"
