"""shell, exec -t and attach, driven through a pseudo-terminal."""

import os
import signal

import pytest
from guest_files import Files
from harness import ROOT, eventually
from terminal import Terminal

from client import expect

PROMPT = rb"root@[^\n]*# "


def shell(server, sandbox):
    terminal = Terminal(server, "shell", sandbox.id)
    terminal.expect(PROMPT)
    return terminal


@pytest.mark.main_path
def test_a_shell_has_interrupts_job_control_and_our_size(server, shared_sandbox):
    with shell(server, shared_sandbox) as terminal:
        # Not a shell's loop: Ctrl-Z between its vfork and the exec would stop only the child.
        terminal.type(
            b"python3 -c 'import os, signal as s; s.pthread_sigmask(s.SIG_BLOCK, [s.SIGWINCH]); "
            b'print("go%d" % 2); s.sigwait([s.SIGWINCH]); print(*os.get_terminal_size()[::-1]); '
            b"s.pause() # done'\r"
        )
        terminal.expect(rb"go2")
        terminal.resize(100, 30)
        terminal.expect(rb"30 100")
        terminal.type(b"\x1a")
        terminal.expect(rb"Stopped")
        terminal.type(b"clear; fg\r")
        terminal.expect(rb"fg\r\n(?s:.)*done'\r\n")
        eventually(lambda: shared_sandbox.sh("cat /proc/[0-9]*/stat | grep -c ') T' || :") == "0")
        terminal.type(b"\x03")
        terminal.expect(PROMPT)
        terminal.type(b"echo status$?; exit 3\r")
        terminal.expect(rb"status130")
        assert (terminal.wait(), terminal.modes()) == (3, terminal.modes_before)


def test_vim_and_top_work(server, sandbox):
    with (ROOT / "build/peers/editors.tar").open("rb") as archive:
        expect(Files(sandbox).put("/", archive, "archive"), 200)
    with Terminal(server, "exec", "-it", sandbox.id, "vim.tiny", "-N", "/srv/a") as vim:
        vim.shows(r'"/srv/a" \[New\]', 23)
        vim.type("iété\rtwo\x1b".encode())
        vim.shows("^two", 1)
        vim.resize(100, 30)
        vim.shows("^~", 28)
        vim.type(b"\x1bOAA!\x1b:wq\r")
        assert vim.wait() == 0
    assert Files(sandbox).get("/srv/a").decode() == "été!\ntwo\n"
    with Terminal(server, "exec", "-it", sandbox.id, "top") as top:
        top.shows("PID USER", 6)
        top.type(b"q")
        assert top.wait() == 0


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL, "delete"])
def test_the_local_terminal_is_restored_whatever_happens(server, sandbox, end):
    with shell(server, sandbox) as terminal:
        terminal.type(b"printf '\\e[?25lhidden%s' 1\r")
        terminal.expect(rb"hidden1")
        assert terminal.modes() != terminal.modes_before
        if end == "delete":
            sandbox.delete()
        else:
            os.killpg(terminal.process.pid, end)
        assert terminal.wait() == (125 if end == "delete" else -9 if end == 9 else 128 + end)
        eventually(lambda: terminal.modes() == terminal.modes_before)
        terminal.expect(rb"\x1b\[\?25h")
    if end in (signal.SIGTERM, signal.SIGHUP):
        eventually(lambda: not expect(sandbox.api.get(f"{sandbox.path}/processes"), 200)["data"])


@pytest.mark.main_path
def test_detaching_and_attaching_keep_the_shell(server, api):
    with Terminal(server, "run", "-it", "bash") as terminal:
        terminal.expect(PROMPT)
        terminal.type(b"x=4\r~~\r~x\r")
        terminal.expect(rb"/root: Is a directory(?s:.)*~x: command not found")
        terminal.type(b"~.")
        again = terminal.expect(rb"airlock (attach (\S+) \S+)\r")
        assert (terminal.wait(), terminal.modes()) == (0, terminal.modes_before)
    for arguments in (again[1].split(), ["attach", again[2]]):
        with Terminal(server, *arguments) as terminal:
            eventually(lambda: terminal.modes() != terminal.modes_before)
            terminal.type(b"echo kept$x\r")
            terminal.expect(rb"kept4")
            assert b"not found" not in terminal.transcript


def test_a_shell_outlasts_a_restart_of_the_server(own_server):
    with shell(own_server, own_server.start().api.create()) as terminal:
        terminal.type(b"x=4; echo set$x\r")
        terminal.expect(rb"set4")
        own_server.restart()
        terminal.expect(rb"trying again")
        eventually(lambda: terminal.modes() != terminal.modes_before)
        terminal.type(b"exit $x\r")
        assert terminal.wait() == 4


def test_without_a_terminal_they_still_work(server, shared_sandbox):
    result = server.cli("shell", shared_sandbox.id, input=b"tty; exit 5")
    assert (result.returncode, result.stdout) == (5, b"not a tty\n")
    result = server.cli("exec", "-t", shared_sandbox.id, "wc", "-l", input=b"~.\n")
    assert (result.returncode, result.stdout) == (0, b"~.\r\n1\r\n")
    assert server.cli("exec", "-t", shared_sandbox.id, "no-such-program").returncode == 127
