"""Mounts, open files and locks while sandboxes and the server come and go."""

import os
import signal

import pytest
from harness import eventually, is_running
from volumes import Stepper, Volume, file_servers_of

from client import expect

OPEN = "f = os.open('/v/f', os.O_RDWR | os.O_CREAT | os.O_APPEND);"
TRY_LOCK = "flock -n /v/f true"
COUNTER = """
import os
log = os.open("/v/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
print("ready", flush=True)
count = 0
while not os.path.exists("/stop"):
    os.write(log, b"%d\\n" % count)
    os.mkdir("/v/once")
    os.rmdir("/v/once")
    count += 1
print(count)
"""


def assert_counted_once(box, counter, volume):
    box.sh("touch /stop")
    result = box.adopt(counter.id).finish()
    assert result.exit_code == 0, result.stderr
    count = int(result.stdout.split()[-1])
    assert volume.read("log").split() == [b"%d" % number for number in range(count)]


@pytest.mark.main_path
def test_open_files_and_locks_survive_a_pause_and_a_suspend(volume):
    box, other = volume.sandbox(), volume.sandbox()
    program = Stepper(box)
    program(f"{OPEN} fcntl.flock(f, fcntl.LOCK_EX); os.write(f, b'a')")
    program("g = os.open('/v/g', os.O_RDWR | os.O_CREAT); os.unlink('/v/g'); os.write(g, b'kept')")
    for verb in ("pause", "suspend"):
        box.do(verb)
        assert other.run(TRY_LOCK).exit_code == 1
        other.sh("printf b >>/v/f")
        box.do("wake")
        assert program("os.write(f, b'c')") == 1
    assert program("os.pread(f, 9, 0), os.pread(g, 9, 0)") == ["abcbc", "kept"]


def test_a_suspended_sandbox_without_locks_has_no_file_server(volume):
    box = volume.sandbox()
    program = Stepper(box)
    program(f"{OPEN} os.write(f, b'a'); os.pread(f, 9, 0)")
    program("g = os.open('/v/g', os.O_RDWR | os.O_CREAT); os.unlink('/v/g'); os.write(g, b'kept')")
    (server,) = file_servers_of(box.id)
    box.do("suspend")
    eventually(lambda: not is_running(server))
    box.do("wake")
    assert program("os.write(f, b'b'); os.pread(f, 9, 0), os.pread(g, 9, 0)") == ["ab", "kept"]


def test_no_call_is_lost_or_repeated_by_suspends_and_snapshots(volume):
    box = volume.sandbox()
    counter = box.start(["python3", "-c", COUNTER])
    for _ in range(2):
        box.do("suspend", "wake", "pause", "wake")
        box.snapshot()
    assert_counted_once(box, counter, volume)


@pytest.mark.main_path
def test_a_fork_shares_the_volume_and_the_open_files(volume):
    parent = volume.sandbox()
    program = Stepper(parent)
    program(f"{OPEN} os.write(f, b'p')")
    (child,) = parent.fork()
    assert child.info()["volume_mounts"] == parent.info()["volume_mounts"]
    assert program("os.write(f, b'c')", child) == 1
    assert program("os.write(f, b'p')") == 1
    assert [box.sh("cat /v/f") for box in (parent, child)] == ["pcp", "pcp"]


def test_a_fork_cannot_write_under_its_parents_lock(volume):
    parent = volume.sandbox()
    program = Stepper(parent)
    program(f"{OPEN} fcntl.lockf(f, fcntl.LOCK_EX)")
    (child,) = parent.fork()
    assert program("os.write(f, b'c')", child) == "EIO"
    assert program("os.write(f, b'p')") == 1
    assert child.sh("cat /v/f") == "p"


def test_a_rollback_leaves_the_volume_alone_and_shows_it_as_it_is(volume):
    box = volume.sandbox()
    show = "cd /v; ls; cat *; stat -c %a same; ls later 2>/dev/null || :"
    box.sh(f"cd /v; echo one >same; echo x >gone; {show}")
    snapshot = box.snapshot()
    box.sh("cd /v; touch -r same /tmp/t; echo two >same; touch -r /tmp/t same; chmod 600 same")
    box.sh("cd /v; rm gone; echo new >later")
    box.rollback(snapshot)
    assert box.sh(show).split() == ["later", "same", "new", "two", "600", "later"]


def test_a_sandbox_from_a_snapshot_has_only_the_volumes_that_it_is_given(api, volume):
    box = volume.sandbox()
    box.sh("echo private >/v/f")
    snapshot = box.snapshot()
    bare = api.create(snapshot=snapshot)
    assert bare.sh("ls -A /v; grep -c fuse.airlock /proc/mounts || :") == "0"
    other = Volume(api)
    other.write("f", b"other")
    assert other.sandbox(snapshot=snapshot).sh("cat /v/f") == "other"


def test_a_stop_ends_the_locks_and_a_start_mounts_again(volume):
    box, other = volume.sandbox(), volume.sandbox()
    Stepper(box)(f"{OPEN} fcntl.flock(f, fcntl.LOCK_EX); os.write(f, b'a')")
    box.do("stop")
    other.sh(TRY_LOCK)
    box.do("start")
    assert box.sh("cat /v/f") == "a"


def test_a_file_server_that_is_killed_is_replaced(volume):
    box = volume.sandbox()
    program = Stepper(box)
    program(f"{OPEN} os.write(f, b'a')")
    (server,) = file_servers_of(box.id)
    os.kill(server, signal.SIGKILL)
    assert program("os.write(f, b'b'); os.pread(f, 9, 0)") == "ab"


def test_a_volume_is_mounted_and_unmounted_later(api, volume, sandbox):
    volume.write("f", b"data")
    api.succeed(f"{sandbox.path}:mount", **volume.mount("/mnt/a b"))
    assert sandbox.sh("cat '/mnt/a b/f'") == "data"
    assert volume.info()["sandbox_ids"] == [sandbox.id]
    expect(volume.delete(), 409)
    sandbox.do("suspend")
    api.succeed(f"{sandbox.path}:unmount", mount="/mnt/a b")
    api.succeed(f"{sandbox.path}:mount", **volume.mount("/second"))
    assert sandbox.sh("ls -A '/mnt/a b'; cat /second/f") == "data"
    api.succeed(f"{sandbox.path}:unmount", mount="/second")
    assert sandbox.sh("ls -A /second") == ""
    assert file_servers_of(sandbox.id) == []
    expect(volume.delete(), 202)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_open_files_and_locks_survive_a_restart_of_the_server(own_server, how):
    volume = Volume(own_server.start().api)
    box, other = volume.sandbox(), volume.sandbox()
    program = Stepper(box)
    program(f"{OPEN} fcntl.flock(f, fcntl.LOCK_EX)")
    counter = box.start(["python3", "-c", COUNTER])
    own_server.restart(how=how)
    assert other.run(TRY_LOCK).exit_code == 1
    assert program("os.write(f, b'a')") == 1
    assert_counted_once(box, counter, volume)
