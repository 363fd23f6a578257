"""Standard input and terminals over a WebSocket."""

import hashlib
import os

import pytest
from harness import eventually
from sockets import BASH, Socket
from websockets.exceptions import ConnectionClosed, InvalidStatus

from client import Session, details, expect


def close_code(socket):
    try:
        while True:
            socket.next()
    except ConnectionClosed as closed:
        return closed.rcvd.code


@pytest.mark.parametrize("transport", ["header", "subprotocol", "first message"])
def test_input_reaches_the_process_however_the_token_came(shared_sandbox, transport):
    command = shared_sandbox.command(["md5sum"], stdin=True)
    data = os.urandom(2_000_000)
    options = {"header": {"token": command.token}, "subprotocol": {"subprotocols": [command.token]}}
    url = command.reply["attach"]["url"]
    with Socket(command.api, url, **options.get(transport, {})) as socket:
        if transport == "first message":
            socket.send("attach", token=command.token)
        for piece in (data[:1], data[1:1_000_000], data[1_000_000:]):
            socket.type(piece)
            assert socket.until("input_accepted")["seq"] == socket.seq
        socket.send("close_stdin")
        assert socket.until("process_exited")["exit_code"] == 0
        assert socket.output[:32].decode() == hashlib.md5(data).hexdigest()
        assert (socket.until("closed")["reason"], close_code(socket)) == ("backend_closed", 1000)


@pytest.mark.main_path
def test_a_terminal_has_a_size_signals_and_job_control(shared_sandbox):
    terminal = Session(
        shared_sandbox, "terminal", size={"cols": 91, "rows": 33}, user="user", **BASH
    )
    with terminal.socket() as shell:
        shell.type(b"stty size; echo $TERM; stat -c %U $(tty)\n")
        shell.expect(rb"33 91\s+xterm-256color\s+user")
        shell.send("resize", cols=120, rows=40)
        shell.type(b"stty size; sh -c 'echo go$((1+1)); exec sleep 999'\n")
        shell.expect(rb"40 120\s+go2")
        shell.type(b"\x1a")
        shell.expect(rb"Stopped")
        shell.type(b"kill -9 %1; sh -c 'echo go$((1+2)); exec sleep 999'\n")
        shell.expect(rb"go3")
        shell.send("signal", signal=15)
        shell.expect(rb"Terminated")
        shell.type(b"exit 7\n")
        assert shell.until("process_exited")["exit_code"] == 7


def test_the_last_words_of_a_terminal_are_not_lost(shared_sandbox):
    with Session(shared_sandbox, "terminal", command=["seq", "20000"]).socket() as terminal:
        terminal.until("process_exited")
    assert terminal.output.split() == [b"%d" % number for number in range(1, 20001)]


@pytest.mark.main_path
def test_a_terminal_is_the_same_after_a_detach_a_suspend_and_a_fork(sandbox):
    terminal = Session(sandbox, "terminal", **BASH)
    with terminal.socket() as shell:
        shell.type(b"x=41; echo set$x; until [ -e /tmp/go ]; do sleep 0.1; done; echo away$x\n")
        shell.expect(rb"set41")
        shell.send("close")
        assert shell.until("closed")["reason"] == "client_closed"
    assert terminal.info()["last_seq"] == shell.last_seq
    sandbox.sh("touch /tmp/go")
    with terminal.socket(f"?after_seq={shell.last_seq}") as shell:
        assert b"set41" not in shell.expect(rb"(?s).*away41")[0]
        sandbox.do("suspend")
        shell.type(b"echo woken$((++x))\n")
        shell.expect(rb"woken42")
        (child,) = sandbox.fork()
        shell.type(b"echo parent$x\n")
        shell.expect(rb"parent42")
    twin = child.adopt(terminal.id)
    with Socket(twin.api, twin.reply["attach"]["url"], twin.token) as shell:
        shell.type(b"echo child$((++x))\n")
        shell.expect(rb"child43")
    assert eventually(lambda: terminal.info()["reconnect_count"]) == 1


def test_a_restarting_server_says_so_and_the_terminal_lives_on(own_server):
    terminal = Session(own_server.start().api.create(), "terminal", **BASH)
    with terminal.socket() as shell:
        shell.type(b"x=5\n")
        shell.until("input_accepted")
        own_server.restart()
        assert close_code(shell) == 1012
    with terminal.socket() as shell:
        shell.type(b"echo still$x\n")
        shell.expect(rb"still5")


def test_there_is_one_writer_and_a_new_token_takes_over(shared_sandbox):
    terminal = Session(shared_sandbox, "terminal")
    with terminal.socket() as first:
        first.until("process_started")
        with (
            pytest.raises(InvalidStatus, match="409"),
            Socket(first.api, terminal.socket_url, terminal.token),
        ):
            pass
        expect(terminal.post("input", content=b"x"), 409)
        terminal.token = shared_sandbox.adopt(terminal.id).token
        with terminal.socket() as second:
            error = first.until("error")
            assert ("taken" in error["message"], error["retryable"]) == (True, False)
            second.send("close_stdin")
            assert second.until("process_exited")["exit_code"] == 0


def test_revoking_a_terminal_hangs_it_up(shared_sandbox):
    api, key = shared_sandbox.api, {"Idempotency-Key": shared_sandbox.id}
    terminal = Session(shared_sandbox, "terminal", headers=key)
    with terminal.socket() as shell:
        shell.until("process_started")
        assert terminal.revoke()["state"] == "revoked"
        assert shell.until("closed")["reason"] == "revoked"
    assert eventually(lambda: expect(api.get(terminal.path), 200).get("signal")) == 1
    with pytest.raises(InvalidStatus, match="401"), terminal.socket():
        pass
    again = api.post(f"{shared_sandbox.path}/terminal-sessions", json={}, headers=key)
    assert details(expect(again, 409)) == {"reason": "session_ended"}
    expect(terminal.post("attach"), 409)


def test_a_bad_message_is_answered_and_ends_nothing(shared_sandbox):
    with Session(shared_sandbox, "process", command=["sleep", "999"]).socket() as socket:
        for message, code in [
            (b"binary", "binary_client_frames_not_supported"),
            ("{", "attach_frame_invalid"),
            ('{"type":"dance"}', "attach_frame_invalid"),
            ('{"type":"attach"}', "already_attached"),
            ('{"type":"input","data_base64":"!"}', "attach_frame_invalid"),
            ('{"type":"input","data_base64":"eA=="}', "input_not_supported"),
            ('{"type":"signal","signal":65}', "attach_frame_invalid"),
            ('{"type":"resize","cols":1,"rows":1}', "resize_not_supported"),
        ]:
            socket.connection.send(message)
            assert socket.until("error")["code"] == code
        socket.send("heartbeat")
        assert socket.until("control_accepted")["seq"] == socket.seq
        socket.connection.send("x" * (3 << 20))
        assert close_code(socket) == 1009


@pytest.mark.parametrize(
    ("first", "code"),
    [
        (None, "attach_deadline_exceeded"),
        ('{"type":"input"}', "attach_required"),
        ("[]", "attach_frame_invalid"),
        ('{"type":"attach","token":"wrong"}', "invalid_token"),
    ],
)
def test_nothing_starts_without_a_token(shared_sandbox, first, code):
    terminal = Session(shared_sandbox, "terminal")
    with Socket(terminal.api, terminal.socket_url) as socket:
        if first:
            socket.connection.send(first)
        assert (socket.next()["code"], close_code(socket)) == (code, 1008)
    assert terminal.info()["state"] == "pending"


def test_only_a_websocket_starts_a_terminal(shared_sandbox):
    command = shared_sandbox.command(["tty"], pty={"cols": 80, "rows": 24})
    with command.open() as refused:
        assert refused.status_code == 400
    with Socket(command.api, command.reply["attach"]["url"], command.token) as socket:
        socket.expect(rb"/dev/pts/\d")


def test_sessions_are_listed_by_kind(sandbox):
    made = {
        "process": Session(sandbox, "process", command=["true"]),
        "terminal": Session(sandbox, "terminal"),
        "file_watch": Session(sandbox, "file-watch", path="/a b"),
        "port": Session(sandbox, "port", port=80, protocol="http"),
        "protocol": Session(sandbox, "protocol", port=9222, protocol="cdp"),
    }
    for kind, session in made.items():
        (listed,) = expect(sandbox.api.get(f"{sandbox.path}/sessions?kind={kind}"), 200)["data"]
        assert listed == {**session.reply, "attach": None}
    assert made["file_watch"].info()["target_path"] == "/a b"
    assert len(expect(sandbox.api.get(f"{sandbox.path}/sessions"), 200)["data"]) == 5
    expect(sandbox.api.get(f"{sandbox.path}/sessions?kind=other"), 400)


def test_a_signal_overtakes_input_that_nobody_reads(shared_sandbox):
    with Session(shared_sandbox, "process", command=["sleep", "999"], stdin=True).socket() as peer:
        peer.until("process_started")
        peer.type(b"x" * 100_000)
        peer.send("signal", signal=9)
        while (event := peer.next())["type"] != "process_exited":
            pass
        assert event["exit_code"] == 137
