"""The command line leaves nothing out, and after a mistake says what to type."""

import json
import os
import signal
import subprocess

import pytest
from harness import PATIENCE, airlock, eventually, refusal, succeed, unique_name, vmm_pid


def complaint(result, status=125):
    assert result.returncode == status, result.stderr
    return result.stderr.decode()


@pytest.mark.parametrize(
    ("words", "guess"),
    [
        (["exce"], "'exec'"),
        (["templates"], "'template'"),
        (["build"], "'template build'"),
        (["template", "improt"], "'template import'"),
        (["help", "susp"], "'suspend'"),
    ],
)
def test_an_unknown_command_gets_a_short_suggestion(words, guess):
    first, _ = complaint(airlock(*words)).splitlines()
    assert first.endswith(f"; did you mean {guess}?")


def test_a_word_like_no_command_gets_no_guess():
    said = complaint(airlock("\x1b[2J" + "x" * 99)).splitlines()
    assert said == [
        f"airlock: unknown command '?[2J{'x' * 96}'",
        "`airlock help` lists the commands.",
    ]


@pytest.mark.parametrize("words", [["run"], ["serve"], ["template"], ["template", "build"], []])
def test_help_is_that_of_the_command(words):
    shown = airlock("help", *words, check=True).stdout
    assert shown == airlock(*words, "--help", check=True).stdout
    assert " ".join(words).encode() in shown


def test_a_terminal_needs_one(server, shared_sandbox):
    box = shared_sandbox.id
    for words in (["exec", "-it", box, "bash"], ["run", "-it", "bash"], ["attach", box]):
        assert "the input device is not a TTY" in complaint(server.cli(*words))


def test_a_limit_is_explained_by_its_flag(server):
    assert refusal(server, "create", "--cpus", "99") == "airlock: --cpus must be from 1 to 32"
    assert refusal(server, "create", "--idle-action", "x").startswith("airlock: --idle-action ")


def test_a_name_is_given_once_and_an_ambiguous_one_lists_its_ids(server, api):
    name = f"{unique_name()} &=é"
    racers = [
        server.spawn_cli("create", "--name", name, "-l", "a&b=c d", stderr=subprocess.PIPE)
        for _ in range(2)
    ]
    printed = [racer.communicate(timeout=120 * PATIENCE)[0].decode().strip() for racer in racers]
    assert sorted(racer.returncode for racer in racers) == [0, 1]
    first = max(printed)
    assert refusal(server, "create", "--name", name).endswith(f"airlock rm {first}")

    second = api.create(name=name).id
    assert refusal(server, "stats", name).endswith(f"use an id: {second} {first}")

    def listed(*flags):
        return succeed(server, "ls", "-q", "--name", name, *flags).stdout.decode().split()

    assert listed("--state", "paused,running") == [second, first]
    assert (listed("-l", "a&b=c d"), listed("--state", "stopped")) == ([first], [])
    assert "KEY=VALUE" in server.cli("ls", "-l", "team").stderr.decode()


def test_a_sandbox_that_does_not_run_says_why_and_what_next(server, sandbox):
    start = f"airlock start {sandbox.id}\n"
    os.kill(vmm_pid(sandbox.id), signal.SIGKILL)
    cause = eventually(lambda: sandbox.info().get("state_reason"))["message"]
    said = complaint(server.cli("exec", sandbox.id, "true"))
    assert (f"is failed: {cause}; " in said, said.endswith(start)) == (True, True), said
    assert "`airlock logs` has its console" in said
    assert cause in succeed(server, "ls", "--state", "failed").stdout.decode()


def test_a_stopped_sandbox_names_the_command_that_boots_it(server, sandbox):
    box = sandbox.id
    succeed(server, "kill", box)
    for words in (["exec", box, "true"], ["files", "ls", f"{box}:/"], ["wake", box]):
        assert server.cli(*words).stderr.decode().endswith(f"airlock start {box}\n"), words


def test_tracking_leaves_out_only_what_it_is_told_to(server, sandbox):
    succeed(server, "files", "track", f"{sandbox.id}:/srv", "--exclude", "target")
    kept = {f"{folder}/a" for folder in (".git", ".venv", "node_modules", "__pycache__", ".cache")}
    sandbox.sh(f"cd /srv; for f in target/a {' '.join(kept)}; do mkdir ${{f%/a}}; : >$f; done")
    changes = json.loads(succeed(server, "files", "changed", "--json", sandbox.id).stdout)["files"]
    assert {change["path"] for change in changes if "/" in change["path"]} == kept


@pytest.mark.slow
def test_a_folder_is_listed_whole(server, sandbox):
    sandbox.sh("mkdir /dev/shm/many; cd /dev/shm/many; seq 10500 | xargs touch")
    rows = succeed(server, "files", "ls", f"{sandbox.id}:/dev/shm/many").stdout.splitlines()[1:]
    assert sorted(int(row.rpartition(b"/")[2]) for row in rows) == list(range(1, 10501))


def test_a_secret_that_cannot_work_is_warned_of(server, sandbox):
    def warnings(verb, *flags):
        result = succeed(server, "policy", verb, *flags, sandbox.id, env={"K": "a-value"})
        return result.stderr.decode().replace("airlock: warning: ", "").splitlines()

    closed = "K is for {0}, which this policy does not allow; add --allow {0}"
    dropped = "the new policy drops $K for {}; to keep it, give `policy set` --secret {}"
    secret = ("--secret", "K@a.test")
    assert warnings("set", *secret) == [closed.format("a.test")]
    assert warnings("set", *secret, "--allow", "a.test:22") == [closed.format("a.test")]
    assert warnings("set", *secret, "--allow", "a.test") == []
    assert warnings("set", *secret, "--internet") == []
    assert warnings("set", *secret, "--internet", "--deny", "a.test") == [
        "K is for a.test, which this policy denies"
    ]
    assert warnings("set", "--secret", "K@*.b.test:8443", "--allow", "api.b.test:8443") == [
        dropped.format("a.test", "K@a.test")
    ]
    assert warnings("reset") == [dropped.format("'*.b.test:8443'", "'K@*.b.test:8443'")]
    made = succeed(server, "create", *secret, env={"K": "a-value"})
    assert closed.format("a.test") in made.stderr.decode()
