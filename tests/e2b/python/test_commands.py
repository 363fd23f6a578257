import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    TimeoutException,
)
from helpers import eventually, sh


def pids(sandbox):
    return [process.pid for process in sandbox.commands.list()]


def test_defaults_and_overrides(sandbox):
    show = "echo $(whoami) $PWD $GIVEN"
    assert sh(sandbox, show) == "user /home/user at create"
    assert sh(sandbox, show, user="root", cwd="/tmp", envs={"GIVEN": "now"}) == "root /tmp now"
    assert sh(sandbox, "pwd", cwd="~/..") == "/home"
    assert sh(sandbox, "sudo id -u") == "0"


def test_failures(sandbox):
    with pytest.raises(CommandExitException) as failure:
        sh(sandbox, "echo out; echo err >&2; exit 3")
    assert (failure.value.exit_code, failure.value.stdout) == (3, "out\n")
    assert failure.value.stderr == "err\n"
    with pytest.raises(AuthenticationException, match="invalid username: 'nobody-here'"):
        sh(sandbox, "true", user="nobody-here")
    with pytest.raises(InvalidArgumentException):
        sh(sandbox, "true", cwd="/absent")
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(999999)


def test_a_timeout_ends_the_command(sandbox):
    running = sandbox.commands.run("sleep 1000", background=True, timeout=3)
    with pytest.raises(TimeoutException):
        running.wait()
    eventually(lambda: running.pid not in pids(sandbox))


def test_no_character_is_cut(sandbox):
    slowly = r"printf '\360\237'; printf '\303' >&2; sleep 1; printf '\230\200'; printf '\251' >&2"
    result = sandbox.commands.run(slowly)
    assert (result.stdout, result.stderr) == ("😀", "é")
    assert sh(sandbox, "yes €€€€€ | head -n 100000 | tr -d '\\n'") == "€" * 500000


def test_background_input_and_two_listeners(sandbox):
    first = sandbox.commands.run("head -n 1", background=True, stdin=True)
    second = sandbox.commands.connect(first.pid)
    (listed,) = [each for each in sandbox.commands.list() if each.pid == first.pid]
    assert (listed.cmd, list(listed.args)) == ("/bin/bash", ["-l", "-c", "head -n 1"])
    sandbox.commands.send_stdin(first.pid, "for both\n")
    assert first.wait().stdout == second.wait().stdout == "for both\n"


def test_kill(sandbox):
    running = sandbox.commands.run("sleep 1000", background=True)
    assert running.kill()
    with pytest.raises(CommandExitException) as failure:
        running.wait()
    assert failure.value.exit_code == -1
    assert not sandbox.commands.kill(running.pid)


def test_killing_the_sandbox_ends_its_commands_and_terminals(create):
    doomed = create()
    command = doomed.commands.run("sleep 1000", background=True, timeout=0)
    terminal = doomed.pty.create(PtySize(rows=24, cols=80), timeout=0)
    doomed.kill()
    for handle in (command, terminal):
        with pytest.raises(TimeoutException, match="sandbox was killed or reached its end of life"):
            handle.wait()


def test_a_terminal(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80), envs={"OWN": "mine"})
    sandbox.pty.resize(terminal.pid, PtySize(rows=31, cols=107))
    sandbox.pty.send_stdin(terminal.pid, b"echo $OWN $TERM $(stty size); exit\n")
    shown = []
    assert terminal.wait(on_pty=shown.append).exit_code == 0
    assert b"mine xterm-256color 31 107" in b"".join(shown)


def test_git(sandbox):
    sandbox.git.init("repo", initial_branch="main")
    sandbox.files.write("repo/a.txt", "a")
    sandbox.git.add("repo")
    sandbox.git.commit("repo", "First", author_name="Test", author_email="test@example.test")
    sandbox.git.clone("repo", "copy")
    assert sandbox.git.status("copy").current_branch == "main"
    assert sandbox.files.read("copy/a.txt") == "a"
