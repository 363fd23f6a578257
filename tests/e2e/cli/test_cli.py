import json
import os
import random
import signal
import subprocess

import pytest
from harness import PATIENCE, airlock, eventually


@pytest.fixture
def cli(server):
    """Also checks that the test leaves no sandbox behind."""
    before = server.api.sandbox_ids()
    yield server.cli
    assert server.api.sandbox_ids() == before


@pytest.mark.main_path
def test_run(cli):
    result = cli("run", "--", "python3", "-c", "print(6*7)")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"42\n", b"")


def test_flags_end_where_the_command_begins(cli):
    flags = ["--rm", "-e", "A=1=2", "-eMINE", "--workdir=/tmp", "-u", "user", "-m", "512m"]
    script = 'echo "$A $MINE $PWD $USER $1"; echo oops >&2; exit 3'
    result = cli("run", *flags, "sh", "-c", script, "sh", "--json", env={"MINE": "passed"})
    assert (result.returncode, result.stderr) == (3, b"oops\n")
    assert result.stdout == b"1=2 passed /tmp user --json\n"


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["nope"], 127, "cannot run 'nope'"),
        (["/etc"], 126, "Permission denied"),
        (["-w", "/nowhere", "true"], 126, "'/nowhere'"),
        (["--timeout", "1", "sleep", "300"], 124, "timed out"),
        (["--template", "nope", "true"], 125, "no template 'nope'"),
        (["--cpus", "99", "true"], 125, "from 1 to 32"),
        (["--memory", "lots", "true"], 125, "such as 512M"),
        (["--disk", "3T", "true"], 125, "--disk, in MiB, must be from"),
        (["--wrong", "true"], 125, "unknown flag --wrong"),
        ([b"\xff"], 125, "not valid UTF-8"),
        ([], 125, "give a command"),
    ],
)
def test_exit_statuses(cli, arguments, status, words):
    result = cli("run", *arguments)
    assert result.returncode == status
    assert words in result.stderr.decode()


def test_input_is_passed_on_only_when_asked(cli):
    data = random.Random(2).randbytes(3_000_000)
    assert cli("run", "-i", "cat", input=data).stdout == data
    assert cli("run", "cat", input=b"unseen").stdout == b""
    early = cli("run", "-i", "head", "-c", "3", input=data)
    assert (early.returncode, early.stdout, early.stderr) == (0, data[:3], b"")


def test_input_that_never_ends_does_not_hold_the_client(server, cli):
    with server.spawn_cli("run", "-i", "true", stdin=subprocess.PIPE) as client:
        assert client.wait(60 * PATIENCE) == 0


def test_a_closed_pipe_ends_the_command(server, sandbox):
    with server.spawn_cli("exec", sandbox.id, "yes") as client:
        assert client.stdout.read(2) == b"y\n"
        client.stdout.close()
    assert client.returncode == 128 + signal.SIGPIPE
    eventually(lambda: sandbox.run(["pgrep", "yes"]).exit_code == 1)


@pytest.mark.parametrize(
    ("script", "sent", "status"),
    [
        ("echo up; exec sleep 300", signal.SIGINT, 130),
        ("echo up; exec sleep 300", signal.SIGTERM, 143),
        ("trap 'exit 9' INT; echo up; while :; do sleep 0.1; done", signal.SIGINT, 9),
    ],
)
def test_signals_are_passed_on(server, cli, script, sent, status):
    with server.spawn_cli("run", "sh", "-c", script) as client:
        assert client.stdout.readline() == b"up\n"
        client.send_signal(sent)
    assert client.returncode == status


def test_the_third_interrupt_kills(server, cli):
    script = "trap 'echo no' INT; echo up; while :; do sleep 0.1; done"
    with server.spawn_cli("run", "sh", "-c", script) as client:
        for answer in (b"up\n", b"no\n", b"no\n"):
            assert client.stdout.readline() == answer
            client.send_signal(signal.SIGINT)
    assert client.returncode == 130


def test_an_interrupt_during_a_cold_boot_leaves_no_sandbox(server, cli):
    before = server.api.sandbox_ids()
    with server.spawn_cli("run", "--disk", "77", "true") as client:
        eventually(lambda: server.api.sandbox_ids() != before)
        client.send_signal(signal.SIGINT)
    assert client.returncode == 130
    eventually(lambda: server.api.sandbox_ids() == before, 60)


@pytest.mark.main_path
def test_create_exec_ls_rm(cli):
    name = "box\x1b[31m"
    sandbox_id = cli("create", "--name", name, "-l", "k=v").stdout.decode().strip()
    assert cli("exec", name, "sh", "-c", "echo kept > note").returncode == 0
    for verb in ("pause", "suspend", "wake"):
        assert cli(verb, name).stdout.decode() == f"{sandbox_id}\n"
    for short in sandbox_id[-8:], sandbox_id.removeprefix("sbx_").replace("-", ""):
        assert cli("exec", short, "--", "cat", "note").stdout == b"kept\n"
    events = cli("exec", "--json", sandbox_id, "true").stdout.splitlines()
    assert json.loads(events[-1])["exit_code"] == 0

    assert cli("ls").stdout.decode().splitlines()[1].split()[:3] == [
        sandbox_id,
        "box?[31m",
        "running",
    ]
    assert json.loads(cli("ls", "--json").stdout)[0]["metadata"] == {"k": "v"}
    assert cli("ls", "-q").stdout.decode().split()[0] == sandbox_id
    result = cli("rm", "absent", name)
    assert (result.returncode, result.stdout.decode()) == (1, f"{sandbox_id}\n")
    assert b"no such sandbox: absent" in result.stderr
    assert cli("rm", "-f", sandbox_id).returncode == 0


@pytest.mark.main_path
def test_keys_and_organisations(server, cli):
    assert cli("orgs", "create", "team").stdout.startswith(b"org_")
    assert b" team " in cli("orgs", "ls").stdout
    secret = cli("keys", "create", "--org", "team", "ci").stdout.decode().strip()
    for url, token in (("AIRLOCK_URL", "AIRLOCK_TOKEN"), ("SPACE_API_URL", "SPACE_API_TOKEN")):
        assert (
            json.loads(airlock("ls", "--json", env={url: server.url, token: secret}).stdout) == []
        )
    assert b"admin key" in cli("keys", "ls", env={"AIRLOCK_TOKEN": secret}).stderr
    (key,) = json.loads(cli("keys", "ls", "--org", "team", "--json").stdout)
    assert cli("keys", "revoke", "--org", "team", key["id"]).returncode == 0
    assert b"revoked" in cli("ls", env={"AIRLOCK_TOKEN": secret}).stderr


def test_without_a_server_it_says_what_to_do(cli, tmp_path):
    assert b"sudo airlock serve" in airlock("ls", env={"AIRLOCK_DATA_DIR": str(tmp_path)}).stderr
    refused = cli("run", "true", env={"AIRLOCK_URL": "http://127.0.0.1:1"})
    assert (refused.returncode, b"Connection refused" in refused.stderr) == (125, True)
    # The local admin key is never sent to another machine.
    assert b"set AIRLOCK_TOKEN" in cli("ls", env={"AIRLOCK_URL": "http://192.0.2.1"}).stderr


def test_lost_output_is_a_failure_unless_its_reader_has_left(server):
    reading, writing = os.pipe()
    os.close(reading)
    with open("/dev/full", "wb") as full, open(writing, "wb") as unread:
        runs = [server.spawn_cli("keys", "ls", stdout=out) for out in (full, unread)]
    assert [run.wait(30 * PATIENCE) for run in runs] == [1, 0]
