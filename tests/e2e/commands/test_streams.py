import base64
import hashlib
import random
import time

import pytest
from harness import IN_LAB, eventually, status_of

from client import Result, expect, output_of

NOISE = "import random, sys; r = random.Random(1)\nfor _ in range({}): sys.stdout.buffer.write(r.randbytes(10**6))"  # noqa: E501


def test_a_hundred_megabytes_reach_a_slow_reader_in_flat_memory(server, sandbox):
    megabytes = 20 if IN_LAB else 100
    source, want, got = random.Random(1), hashlib.sha256(), hashlib.sha256()
    for _ in range(megabytes):
        want.update(source.randbytes(10**6))

    def resident_mib():
        return int(status_of(server.process.pid)["RssAnon"][0]) / 1024

    command = sandbox.command(["python3", "-c", NOISE.format(megabytes)])
    before, most, sequence, others = resident_mib(), 0, 0, []
    with command.attach() as events:
        for event in events:
            if event["type"] != "stdout":
                others.append(event)
                continue
            sequence += 1
            assert (event["seq"], event["id"]) == (sequence, 2**52 + sequence * 2**18)
            got.update(base64.b64decode(event["data_base64"]))
            most = max(most, resident_mib())
            if sequence == 10:
                # The writer waits for us; the rest of the sandbox does not.
                time.sleep(5)
                assert sandbox.sh("echo other") == "other"
                assert "state" not in expect(sandbox.api.get(command.path), 200)
            time.sleep(0.002)
    assert got.digest() == want.digest()
    assert Result(others).types == ["attached", "process_started", "process_exited", "closed"]
    assert most - before < 24


def test_the_last_bytes_before_an_exit_arrive(shared_sandbox):
    every_byte = "".join(f"\\{byte:03o}" for byte in range(256))
    for size in (0, 1, 65535, 65536, 65537, 700000):
        script = f"head -c {size} /dev/zero; printf '{every_byte}' | tee /dev/stderr; kill -9 $$"
        result = shared_sandbox.run(script)
        assert result.stdout == bytes(size) + bytes(range(256))
        assert (result.stderr, result.exit_code) == (bytes(range(256)), 137)


@pytest.mark.main_path
def test_a_stream_resumes_without_a_lost_or_repeated_byte(shared_sandbox):
    command = shared_sandbox.command("seq 500000")
    kept, cursor, connections = [], None, 0
    while not kept or kept[-1]["type"] != "closed":
        connections += 1
        with command.attach(cursor) as events:
            for number, event in enumerate(events):
                kept.append(event)
                cursor = event.get("id", cursor)
                if number > 8 and "id" in event:
                    break
    assert connections > 3
    assert output_of(kept) == "".join(f"{n}\n" for n in range(1, 500001)).encode()
    assert Result(kept).exit_code == 0
    assert "resync_required" not in Result(kept).types


@pytest.mark.parametrize(
    ("cursor", "reason"),
    [(7, "cursor_replay_unavailable"), (2**52 + 99 * 2**18, "cursor_out_of_window")],
)
def test_an_unknown_cursor_gets_a_notice_and_everything(shared_sandbox, cursor, reason):
    result = shared_sandbox.command("echo all").finish(cursor)
    assert (result.only("resync_required")["reason"], result.stdout) == (reason, b"all\n")


@pytest.mark.parametrize("cursor", ["x", "-1", 2**53])
def test_a_malformed_cursor_is_refused(shared_sandbox, cursor):
    with shared_sandbox.command("true").open(cursor) as response:
        assert expect(response, 400)["error"]["code"] == "invalid_request"


def test_without_a_reader_old_output_is_dropped_and_the_gap_reported(sandbox):
    command = sandbox.start("echo up; head -c 12000000 /dev/zero; echo end")
    eventually(lambda: "state" in sandbox.api.get(command.path).json(), 60)
    result = command.finish()
    assert result.only("resync_required")["reason"] == "cursor_out_of_window"
    assert result.only("process_exited")["output_truncated"]
    assert 4_000_000 < len(result.stdout) <= 4 * 2**20
    assert result.stdout.endswith(b"\0end\n")


def test_a_session_has_one_reader_and_a_quiet_one_gets_heartbeats(shared_sandbox):
    command = shared_sandbox.command(["sleep", "300"])
    with command.open() as first:
        lines = first.iter_lines()
        with command.open() as second:
            assert expect(second, 409)["error"]["retryable"]
        assert ":" in lines
        # A newer token takes the stream over, as after a connection that died in silence.
        command.token = expect(command.post("attach"), 200)["attach"]["token"]
        with command.attach() as events:
            expect(command.post("kill"), 200)
            assert Result(list(events)).exit_code == 137
