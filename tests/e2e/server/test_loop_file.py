"""The btrfs in a loop file that a server keeps its sandboxes in, on a host with ext4."""

import errno
import os
import signal
import subprocess
from pathlib import Path

import pytest
from durable import MIB, filled, mark, marks, mounted
from harness import Server, airlock, eventually, is_running, tool
from loop_files import HEADROOM, devices_of, held, inside, resizer_pid, settled


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    with mounted(tmp_path_factory.mktemp("ext4"), "ext4", gib=8) as made:
        yield made


@pytest.fixture
def server(volume):
    """The tests share its data folder, and hold no mount of the loop file."""
    with Server(volume.path.parent, volume.path / "data", looks_inside=False) as own:
        yield own.start()
    eventually(lambda: not devices_of(own))


def write(path, mib):
    with path.open("wb") as file:
        for _ in range(mib):
            file.write(b"x" * MIB)
        os.fsync(file.fileno())


@pytest.mark.main_path
def test_it_is_there_only_while_a_server_or_a_sandbox_runs(server):
    box = mark(server.api.create(), 1)
    (device,) = devices_of(server)
    assert (inside(server) / "machines" / box.id / "disk").exists()
    assert not (server.state / "storage").is_mount()

    server.restart(how=signal.SIGKILL)
    assert devices_of(server) == [device]
    assert marks(box.fork()[0]) == (1, 1)

    server.stop(signal.SIGPWR)
    eventually(lambda: not devices_of(server))
    server.start_again()
    eventually(lambda: box.state() == "running")
    assert marks(box) == (1, 1)


def test_it_takes_what_it_holds_and_gives_the_rest_back(server):
    before = settled(server)
    for _ in range(2):  # it first grows, and then deflates its balloon
        write(inside(server) / "data", 400)
        assert 336 * MIB < settled(server) - before < 464 * MIB
        (inside(server) / "data").unlink()
        assert settled(server) - before < 64 * MIB


def test_df_leaves_out_the_room_that_was_given_back(server):
    write(inside(server) / "data", 400)
    settled(server)
    (inside(server) / "data").unlink()
    on_host = settled(server)
    figures = server.api.get("/admin/api/v1/storage").json()["nodes"][0]["file_systems"][0]
    assert abs(figures["size_bytes"] - on_host) < 32 * MIB
    assert abs(figures["used_bytes"] - (on_host - HEADROOM)) < 96 * MIB


def test_it_grows_for_sandboxes_while_no_server_runs(server):
    server.api.create()
    before, first = settled(server), resizer_pid(server)
    server.stop(signal.SIGKILL)
    write(Path(f"/proc/{first}/fd/5/data"), 200)
    eventually(lambda: held(server) > before + 128 * MIB)
    server.start_again()
    eventually(lambda: not is_running(first))
    (inside(server) / "data").unlink()


def test_a_server_without_its_resizer_stops(server):
    os.kill(resizer_pid(server), signal.SIGKILL)
    assert server.process.wait(60) == 1
    assert "the resizer has exited" in server.log()
    server.process = None


def assert_every_free_block_can_be_written(volume, server):
    """On a host disk that has no block left."""
    settled(server)
    path = inside(server) / "data"
    server.process.send_signal(signal.SIGSTOP)  # or it would give up its ballast
    try:
        with filled(volume, leaving=0):
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                write(path, 2048)
            subprocess.run(["sync", "-f", path], check=True)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert path.stat().st_size > HEADROOM * 0.8
    (device,) = devices_of(server)
    tool(
        *("nsenter", "--mount", f"--target={server.process.pid}"),
        *("btrfs", "device", "stats", "--check", device),
    )
    settled(server)
    path.unlink()


def test_a_full_host_disk_fails_no_write_beneath_it(volume, server):
    box = mark(server.api.create(), 1)
    for number in range(30):
        write(inside(server) / f"piece-{number}", 10)
    for number in range(0, 30, 2):
        (inside(server) / f"piece-{number}").unlink()
    assert_every_free_block_can_be_written(volume, server)
    for number in range(1, 30, 2):
        assert (inside(server) / f"piece-{number}").read_bytes() == b"x" * 10 * MIB
        (inside(server) / f"piece-{number}").unlink()
    eventually(lambda: box.state() == "running")
    assert marks(box.fork()[0]) == (1, 1)


def test_a_sparse_backup_of_it_is_made_whole(volume, server):
    box = mark(server.api.create(), 1)
    box.do("suspend")
    server.stop()
    eventually(lambda: not devices_of(server))
    backup = volume.path / "backup"
    tool("cp", "--sparse=always", server.loop_file, backup)
    backup.rename(server.loop_file)
    server.start_again()
    assert_every_free_block_can_be_written(volume, server)
    box.do("wake")
    assert marks(box) == (1, 1)


def test_a_start_without_it_or_against_it_is_refused(volume, server):
    server.stop()
    assert "storage.img already" in server.refusal("--storage", "plain")
    assert "auto, loop or plain, not 'btrfs'" in server.refusal("--storage", "btrfs")
    away = server.loop_file.rename(volume.path / "away")
    try:
        assert "storage.img is missing" in server.refusal()
        doctor = airlock("doctor", "--data-dir", server.data)
        assert b"storage.img has every disk and snapshot; put it back" in doctor.stdout
    finally:
        away.rename(server.loop_file)
    server.start_again().api.create()
