"""The file server reads a guest's bytes, so it is jailed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT, status_of, vmm_pid
from volumes import Volume, file_servers_of


@pytest.mark.main_path
def test_it_has_no_privilege(server, volume):
    (pid,) = file_servers_of(volume.sandbox().id)
    status = status_of(pid)
    assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
    assert int(status["CapEff"][0], 16) == int(status["CapBnd"][0], 16) == 0
    for kind in ("pid", "mnt", "ipc", "uts", "cgroup"):
        namespaces = {os.readlink(f"/proc/{each}/ns/{kind}") for each in (pid, server.process.pid)}
        assert len(namespaces) == 2


@pytest.mark.parametrize(("permissions", "writable"), [("read_write", 1), ("read_only", 0)])
def test_it_can_write_only_to_a_writable_volume(volume, permissions, writable):
    (pid,) = file_servers_of(volume.sandbox(permissions).id)
    mounts = [line.split() for line in Path(f"/proc/{pid}/mountinfo").read_text().splitlines()]
    options = {mount[4]: set(mount[5].split(",")) for mount in mounts}
    assert [path for path in options if "rw" in options[path]] == ["/volume"] * writable
    assert options["/volume"] >= {"nosuid", "nodev", "noexec"}


def test_from_inside_only_its_volume_is_in_reach(server, api, volume):
    def is_in_reach(path):
        return [path.stat().st_dev, path.stat().st_ino] in reach["files"]

    other = Volume(api)
    for each in (volume, other):
        each.write("f", b"data")
    box, neighbour = volume.sandbox(), other.sandbox()
    others = [server.process.pid, server.launcher_pid(), vmm_pid(box.id)]
    others += file_servers_of(neighbour.id)
    probe = [sys.executable, "-B", ROOT / "tests/e2e/isolation/jail_probe.py"]
    pids = map(str, [*file_servers_of(box.id), 1, *others])
    reach = json.loads(subprocess.check_output([*probe, *pids]))
    assert reach["processes"] == [1]
    assert is_in_reach(volume.folder(server) / "files/f")
    closed = [other.folder(server) / "files/f", server.data / "private/master.key"]
    closed += [server.state / "airlock.db", server.state / "machines" / box.id / "disk"]
    assert list(filter(is_in_reach, closed)) == []


def test_the_host_gets_only_plain_files_and_folders(server, volume):
    volume.sandbox().sh("cd /v; mknod d b 7 0; ln -s /etc l; mkfifo p; touch s; chmod 6777 s")
    modes = {path.lstat().st_mode for path in (volume.folder(server) / "files").iterdir()}
    assert modes == {0o100600}
