"""`airlock agent`, with a script for an agent. test_real_agents.py has the real ones."""

import json
import shlex

import pytest
from harness import eventually
from origins import received
from tmux import in_tmux

KEY = "key-of-the-user-0123456789"
# The shared server has booted this size already.
SMALL = ("--cpus", "1", "-m", "512M", "--disk", "10G")


def define(checkout, name, **members):
    folder = checkout.home / ".config/airlock/agents"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps(members))


@pytest.mark.main_path
def test_one_command_runs_an_agent_and_a_second_goes_back_to_it(checkout, api, origin):
    call = f'curl -sf -H "Authorization: Bearer $MODEL_KEY" https://{origin.name}/'
    define(
        checkout,
        "mine",
        install=["echo installed >/opt/mark"],
        files={"/opt/agent/run": [call, 'echo " $MOOD $MODEL_KEY $*" >>answer', "exit 3"]},
        env={"MOOD": "calm"},
        command=["sh", "/opt/agent/run"],
        keys={"MODEL_KEY": origin.name, "OTHER_KEY": "other.test"},
    )
    assert b"set $MODEL_KEY or $OTHER_KEY" in checkout.cli("agent", "mine").stderr

    first = checkout.cli("agent", *SMALL, "mine", "--", "--help", "a b", env={"MODEL_KEY": KEY})
    assert (first.returncode, first.stdout) == (3, b"hello"), first.stderr
    for said in (
        b"building the template agent-mine:",
        b"answer | 1 +",
        b"airlock pull project-mine",
    ):
        assert said in first.stderr
    again = checkout.cli("agent", "mine", "src", env={"MODEL_KEY": f"{KEY}-rotated"})
    assert b"going back to the sandbox project-mine" in again.stderr
    assert received(origin) == [f"Bearer {KEY}", f"Bearer {KEY}-rotated"]
    checkout.succeed("pull", "project-mine")
    assert checkout.git("show", "airlock/project-mine:answer").splitlines() == [
        " calm airlock-MODEL_KEY-placeholder --help a b",
        " calm airlock-MODEL_KEY-placeholder ",
    ]

    policy = json.loads(checkout.succeed("policy", "get", "project-mine").stdout)
    assert policy["egress"]["default_action"] == "ask"
    assert "other.test" not in json.dumps(policy)
    assert [rule["exclusive"] for rule in policy["network_credential_rules"]] == [True]

    checkout.commit({"newer": "n"})
    changed = checkout.cli("agent", "--ask=false", "--allow", "more.test", "mine")
    assert b"`airlock push project-mine`" in changed.stderr
    policy = json.loads(checkout.succeed("policy", "get", "project-mine").stdout)
    assert policy["egress"]["default_action"] == "deny"
    assert "more.test" in json.dumps(policy)

    # The first name's branch holds work, so the next sandbox gets another.
    checkout.succeed("rm", "project-mine")
    third = checkout.cli("agent", *SMALL, "mine", env={"MODEL_KEY": KEY})
    assert b"making the sandbox project-mine-2" in third.stderr
    assert b"building" not in third.stderr
    checkout.succeed("rm", "project-mine-2")
    checkout.succeed("template", "rm", "agent-mine")
    checkout.succeed("template", "prune")


def test_a_faulty_file_is_named_with_its_fault(checkout):
    def complaint(name):
        result = checkout.cli("agent", name)
        assert result.returncode == 125
        return result.stderr.decode()

    assert "claude, codex, gemini, opencode, shell" in complaint("../agents/shell")
    faults = {
        "comand": {"comand": ["x"]},
        "must name a program": {},
        "keys.K must be a string": {"command": ["x"], "keys": {"K": 1}},
        "must begin with a slash": {"command": ["x"], "files": {"x": []}},
        "neither an image": {"command": ["x"], "from": "seed\nRUN x"},
    }
    for fault, members in faults.items():
        define(checkout, "shell", **members)
        assert fault in complaint("shell")


FULL_SCREEN = r"""draw() { printf '\033[H\033[2J\033[31mtop\033[20Hbottom'; }
    trap draw WINCH; printf '\033[?1049h\033[?1003h\033[?25l'; draw
    until [ -e /tmp/quit ]; do sleep 0.1; done; printf '\033[?1049l'"""


def test_a_question_leaves_the_agents_screen_as_it_was(checkout, api, origin):
    before = set(api.sandbox_ids())
    with in_tmux(checkout, "agent", *SMALL, "shell") as tmux:
        tmux.shows("/workspace#")
        [box] = map(api.sandbox, set(api.sandbox_ids()) - before)
        box.sh(f"printf %s {shlex.quote(FULL_SCREEN)} >/tmp/full")
        for program, sign in (("echo $((6 * 7))", "42\nroot@"), ("sh /tmp/full", "bottom")):
            tmux.enter(program)
            tmux.shows(sign)
            screen = tmux.screen()
            request = box.start(f"echo; curl -sf https://{origin.name}/")
            tmux.shows("Allow it?")
            assert tmux.screen().endswith(" 0 1\n")
            tmux.enter("o")
            assert request.finish().stdout.endswith(b"hello")
            eventually(lambda: tmux.screen() == screen)  # noqa: B023

        box.sh("touch /tmp/quit")
        tmux.shows("42")
        tmux.enter("mark=kept\r~.")
        tmux.shows("status 0")
    with in_tmux(checkout, "agent", "shell") as tmux:
        tmux.shows("/workspace#")
        tmux.enter("echo $mark >kept.txt; exit 7")
        tmux.shows("status 7")
        assert "kept.txt | 1 +" in tmux.screen()
    assert box.sh("cat kept.txt") == "kept"
