import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from harness import PATIENCE, eventually, vmm_pid

from client import Result, expect

GREETING_MARKER = b"\xff\x00\xff\xff\xff\xff\xffairlock\x00\xfe"

# Descendants that have left the process group, the session and their parent.
ESCAPEES = "(setsid sleep {0} &); setsid sleep {0} & sleep {0} &"


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox


def count(box, command_line):
    return int(box.run(["pgrep", "-fxc", command_line]).stdout)


@pytest.mark.main_path
def test_streams_and_exit_code(box):
    result = box.run("echo out; echo err >&2; exit 7")
    assert (result.stdout, result.stderr, result.exit_code) == (b"out\n", b"err\n", 7)
    assert result.only("process_exited")["status"] == "exited"


def test_arguments_stay_text(box):
    arguments = ["$(id)", "a b", "", "é\n'\"", "*"]
    result = box.run(["printf", "%s|", *arguments])
    assert result.stdout.decode() == "|".join(arguments) + "|"


def test_the_largest_command_runs(box):
    argv = ["sh", "-c", "echo $#", "sh", *["x" * 62] * 4092]
    assert box.sh(argv, env={f"V{i}": "y" * 8000 for i in range(8)}) == "4092"


@pytest.mark.main_path
def test_user_directory_and_variables(api):
    box = api.create(env={"A": "sandbox", "B": "sandbox"})
    script = 'echo "$(id -un) $PWD $HOME $A $B" > /dev/stdout'
    assert box.sh(script) == "root /root /root sandbox sandbox"
    assert box.sh(script, user="user", env={"B": "own"}) == "user /home/user /home/user sandbox own"
    assert box.sh("id -u; pwd", user="4321", cwd="/tmp").split() == ["4321", "/tmp"]


def test_a_command_inherits_nothing_from_the_agent(box):
    assert box.sh("nice; ls /proc/$$/fd").split() == ["0", "0", "1", "2"]
    assert box.sh(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).count("0" * 16) == 2


@pytest.mark.parametrize(
    ("command", "options", "reason", "words"),
    [
        (["nope"], {}, "program_not_found", "'nope': No such file"),
        (["/etc/passwd"], {}, "program_not_executable", "Permission denied"),
        (["true"], {"cwd": "/nowhere"}, "bad_cwd", "'/nowhere': No such file"),
        (["true"], {"user": "nobody-here"}, "bad_user", "no such user"),
    ],
)
def test_a_command_that_cannot_start_says_why(box, command, options, reason, words):
    failing = box.command(command, **options)
    for result in (failing.finish(), failing.finish()):
        assert result.types == ["attached", "error", "closed"]
        error = result.only("error")
        assert (error["code"], error["details"]["reason"]) == ("process_not_started", reason)
        assert words in error["message"]


def test_a_background_child_neither_holds_the_command_nor_dies(box):
    result = box.run("(while sleep 0.1; do echo late; echo x >> /tmp/ticks; done) & echo hi")
    assert result.stdout.startswith(b"hi\n")
    assert box.sh("sleep 301 & echo hi") == "hi"
    assert count(box, "sleep 301") == 1
    eventually(lambda: len(box.sh("cat /tmp/ticks || true").split()) >= 3)
    process = f"{box.path}/processes/{result.only('process_exited')['process_id']}"
    expect(box.api.post(f"{process}:kill"), 200)


@pytest.mark.parametrize("options", [{}, {"stdin": True}])
def test_cat_without_input_exits(box, options):
    assert box.sh(["cat"], **options) == ""


@pytest.mark.main_path
def test_kill_ends_the_whole_tree(box):
    command = box.start(ESCAPEES.format(302) + " echo up; wait")
    eventually(lambda: count(box, "sleep 302") == 3)
    assert expect(command.post("kill"), 200) == {"ok": True}
    exited = command.finish().only("process_exited")
    assert (exited["status"], exited["exit_code"], exited["oom_killed"]) == ("signaled", 137, False)
    eventually(lambda: count(box, "sleep 302") == 0)


def test_a_timeout_ends_the_whole_tree(box):
    result = box.run(ESCAPEES.format(303) + " trap '' TERM; echo up; wait", timeout="2s")
    assert (result.only("process_exited")["status"], result.exit_code) == ("timed_out", 124)
    eventually(lambda: count(box, "sleep 303") == 0)


def test_a_signal_can_be_handled(box):
    command = box.start("trap 'echo caught; exit 3' USR1; echo up; while :; do sleep 0.1; done")
    expect(command.post("signal", json={"signal": signal.SIGUSR1}), 200)
    result = command.finish()
    assert (result.stdout, result.exit_code) == (b"up\ncaught\n", 3)


@pytest.mark.main_path
def test_processes_from_before_the_start_to_after_the_exit(sandbox):
    api = sandbox.api
    waiting = sandbox.command("touch /tmp/ran")
    assert waiting.reply["state"] == "pending"
    expect(api.get(waiting.path), 404)
    assert sandbox.run("ls /tmp/ran").exit_code != 0

    running = [sandbox.start("echo $$; exec sleep 300", cwd="/tmp") for _ in range(3)]
    first = expect(api.get(f"{sandbox.path}/processes?limit=2"), 200)
    rest = expect(api.get(f"{sandbox.path}/processes?cursor={first['next_cursor']}"), 200)
    listed = first["data"] + rest["data"]
    assert [process["process_id"] for process in listed] == [command.id for command in running]
    assert listed[0]["command"] == ["sh", "-c", "echo $$; exec sleep 300"]
    assert (listed[0]["cwd"], listed[0]["user"]) == ("/tmp", None)
    assert "state" not in listed[0]

    running[0].post("signal", json={"signal": signal.SIGTERM})
    assert int(running[0].finish().stdout) == listed[0]["pid"]
    ended = expect(api.get(running[0].path), 200)
    assert (ended["state"], ended["exit_code"], ended["signal"]) == ("exited", 143, 15)
    assert len(expect(api.get(f"{sandbox.path}/processes"), 200)["data"]) == 2


def test_a_replayed_command_runs_once_and_gets_a_new_token(box):
    def create(script):
        body = {"command": ["sh", "-c", script]}
        return box.api.post(f"{box.path}/commands", json=body, headers={"Idempotency-Key": "c"})

    script = "echo x >> /tmp/once; cat /tmp/once"
    first, second = expect(create(script), 201), expect(create(script), 201)
    assert first["session_id"] == second["session_id"]
    command = box.command("true")
    command.url = first["attach"]["events_url"]
    with command.open(token=first["attach"]["token"]) as response:
        expect(response, 401)
    command.token = second["attach"]["token"]
    assert command.finish().stdout == command.finish().stdout == b"x\n"
    expect(create("other"), 409)


def test_a_start_that_was_cut_short_is_never_repeated(sandbox):
    command = sandbox.command("echo ran >> /root/log")
    pid = vmm_pid(sandbox.id)
    os.kill(pid, signal.SIGSTOP)
    with command.attach() as events:
        next(events)
        time.sleep(PATIENCE)
    os.kill(pid, signal.SIGCONT)
    eventually(lambda: sandbox.run("cat /root/log").stdout)
    sandbox.do("stop", "start")
    assert command.finish().only("error")["details"] == {"reason": "interrupted"}
    assert sandbox.sh("cat /root/log") == "ran"


def test_a_long_job_is_remembered_after_many_short_ones(server, sandbox):
    job = sandbox.start("echo up; cat", interactive=True)
    short = [sandbox.run(["true"]).only("attached")["session_id"] for _ in range(260)]
    assert sandbox.api.get(f"{sandbox.path}/processes/{short[0]}").status_code == 404

    # Thousands more would take minutes to run, so their records are copied from one.
    with closing(sqlite3.connect(server.state / "airlock.db")) as db, db:
        db.execute("CREATE TEMP TABLE copy AS SELECT * FROM sessions WHERE id = ?", short[:1])
        for number in range(4096):
            db.execute("UPDATE copy SET id = ?1, token_digest = ?1", [f"{short[0]}{number}"])
            db.execute("INSERT INTO sessions SELECT * FROM copy")
    sandbox.sh("true")
    assert len(server.sql("SELECT id FROM sessions WHERE sandbox_id = ?", sandbox.id)) < 1024

    expect(job.post("input", params={"close": True}, content=b"done"), 200)
    eventually(lambda: sandbox.api.get(job.path).json().get("state") == "exited")
    assert job.finish().stdout == b"up\ndone"


@pytest.mark.main_path
def test_the_create_can_be_the_stream(box):
    options = {"json": {"command": ["echo", "hi"]}, "headers": {"Accept": "text/event-stream"}}
    with box.api.http.stream("POST", f"{box.path}/commands", **options) as response:
        assert response.status_code == 201
        result = Result(list(box.api.events(response)))
    assert result.types[:2] == ["command", "attached"]
    assert (result.stdout, result.exit_code) == (b"hi\n", 0)


@pytest.mark.main_path
def test_input_is_written_once_however_often_it_is_sent(box):
    command = box.start("echo up; cat", interactive=True)
    # The bytes that open a connection to the agent are data like any other.
    greeting = GREETING_MARKER + b"\1" * 16
    for offset, data in [(0, b"abc"), (0, b"abc"), (1, b"bcd"), (4, greeting)]:
        expect(command.post("input", params={"offset": offset}, content=data), 200)
    expect(command.post("input", params={"offset": 99}, content=b"gap"), 400)
    expect(command.post("input", params={"close": True}, content=b"!"), 200)
    assert command.finish().stdout == b"up\nabcd" + greeting + b"!"
    expect(command.post("input", content=b"late"), 409)
