"""What the kernel says of the VMM, the gateway, the daemon and the launcher."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ACCEL, VMM, cgroups_of, gateway_pid, open_files_of, status_of, vmm_pid

OWN_FILES = {"disk", "next.memory", "next.state"}
SHARED_FILES = {"image", "modules", "memory", "state", "lib"}
PROGRAM = {"qemu": "qemu-system-x86_64", "firecracker": "firecracker"}[VMM]


READ_PIC_MASK = """
import ctypes as c, mmap
assert c.CDLL(None).ioperm(0x21, 1, 1) == 0
code = mmap.mmap(-1, 4096, prot=7)
code.write(bytes.fromhex("e421c3"))  # in al, 0x21; ret
print(f"{c.CFUNCTYPE(c.c_uint8)(c.addressof(c.c_char.from_buffer(code)))():02x}")
"""


@pytest.fixture
def pid(shared_sandbox):
    return vmm_pid(shared_sandbox.id)


def assert_powerless(status):
    assert len({*status["Uid"], *status["Gid"]}) == 1
    assert status["Uid"][0] != "0"
    assert status["Groups"] == []
    assert status["NoNewPrivs"] == ["1"]
    for capabilities in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(status[capabilities][0], 16) == 0


@pytest.mark.main_path
def test_the_daemon_and_each_vmm_are_users_of_their_own(server, pid, sandbox):
    statuses = [status_of(each) for each in (server.process.pid, pid, vmm_pid(sandbox.id))]
    for status in statuses:
        assert_powerless(status)
    assert len({status["Uid"][0] for status in statuses}) == 3


@pytest.mark.main_path
def test_the_gateway_has_a_jail_of_its_own_in_the_hosts_network(server, shared_sandbox, pid):
    gateway = gateway_pid(shared_sandbox.id)
    status, root = status_of(gateway), Path(f"/proc/{gateway}/root")
    assert_powerless(status)
    assert (status["Seccomp"], status["Threads"]) == (["2"], ["1"])
    assert status["Uid"] not in [status_of(each)["Uid"] for each in (server.process.pid, pid)]
    for kind in ("pid", "mnt", "ipc", "uts", "cgroup", "net"):
        own, vmms, hosts = (
            os.readlink(f"/proc/{each}/ns/{kind}") for each in (gateway, pid, server.process.pid)
        )
        assert (own == vmms, own == hosts) == (False, kind == "net")
    assert set(os.listdir(root)) == {"lib", "lib64", "roots"}
    mounts = Path(f"/proc/{gateway}/mountinfo").read_text().splitlines()
    assert {line.split()[5][:2] for line in mounts} == {"ro"}
    names = open_files_of(gateway)
    assert {Path(name).name for name in names if name[0] == "/"} == {"evidence", "gateway.log"}


@pytest.mark.main_path
def test_every_thread_of_the_vmm_is_filtered(pid):
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    assert len(threads) > 1
    assert all(status_of(f"{pid}/task/{thread.name}")["Seccomp"] == ["2"] for thread in threads)


@pytest.mark.main_path
def test_namespaces(server, pid, sandbox):
    for kind in ("pid", "mnt", "net", "ipc", "uts", "cgroup"):
        processes = (server.process.pid, pid, vmm_pid(sandbox.id))
        assert len({os.readlink(f"/proc/{each}/ns/{kind}") for each in processes}) == 3
    links = ["nsenter", "-t", str(pid), "-n", "ip", "-o", "link", "show", "up"]
    names = [line.split()[1] for line in subprocess.check_output(links, text=True).splitlines()]
    assert names == ["lo:", "tap0:"]


@pytest.mark.main_path
def test_it_sees_only_its_own_files(pid):
    root = Path(f"/proc/{pid}/root")
    assert set(os.listdir(root)) == {*OWN_FILES, *SHARED_FILES, PROGRAM, "dev", "run", "lib64"}
    devices = {"null", "urandom", "net"} | ({"kvm"} if ACCEL == "kvm" else set())
    assert set(os.listdir(root / "dev")) == devices
    mounts = [line.split() for line in Path(f"/proc/{pid}/mountinfo").read_text().splitlines()]
    writable = {mount[4].lstrip("/") for mount in mounts if "rw" in mount[5].split(",")}
    assert writable == OWN_FILES | {"run"}
    assert all("noexec" in mount[5] for mount in mounts if mount[4] not in ("/lib", f"/{PROGRAM}"))


@pytest.mark.parametrize("jailed", [vmm_pid, gateway_pid], ids=["vmm", "gateway"])
def test_from_inside_a_jail_nothing_of_others_is_in_reach(server, shared_sandbox, sandbox, jailed):
    def is_in_reach(path):
        return [path.stat().st_dev, path.stat().st_ino] in reach["files"]

    inmate, itself = jailed(shared_sandbox.id), 1
    others = [server.process.pid, server.launcher_pid(), os.getpid()]
    others += [vmm_pid(sandbox.id), gateway_pid(sandbox.id)]
    probe = [sys.executable, "-B", Path(__file__).with_name("jail_probe.py")]
    reach = json.loads(subprocess.check_output([*probe, *map(str, [inmate, itself, *others])]))
    assert reach["processes"] == [itself]

    own, neighbours = (server.state / "machines" / box.id for box in (shared_sandbox, sandbox))
    closed = [server.data / "token", server.data / "private/master.key", Path("/etc/passwd")]
    closed += [*server.state.glob("airlock.db*"), *(neighbours / name for name in OWN_FILES)]
    if jailed is vmm_pid:
        assert is_in_reach(own / "disk")
    else:
        assert is_in_reach(Path(f"/proc/{inmate}/exe"))
        closed += [own / "disk", own / "memory"]
    assert list(filter(is_in_reach, closed)) == []


def test_it_inherits_nothing(pid):
    variables = Path(f"/proc/{pid}/environ").read_text().split("\0")[:-1]
    assert sorted(variables) == ["LD_LIBRARY_PATH=/lib", "QEMU_MODULE_DIR=/lib"]
    names = open_files_of(pid)
    paths = {name.split("/")[1].removesuffix(" (deleted)") for name in names if name[0] == "/"}
    assert paths <= {*OWN_FILES, *SHARED_FILES, "dev", "run"}


def test_shared_files_cannot_be_written_even_by_root_in_the_cell(pid, sandbox):
    for name in SHARED_FILES - {"lib"}:
        path = Path(f"/proc/{pid}/root/{name}")
        assert path.samefile(f"/proc/{vmm_pid(sandbox.id)}/root/{name}")
        assert path.stat().st_mode & 0o222 == 0
        with pytest.raises(OSError, match="Read-only file system"):
            path.open("r+b")
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    assert {line.split()[1] for line in maps if line.endswith(" /memory")} == {"rw-p"}


def test_firecrackers_share_no_code_pages(pid, sandbox):
    shared = Path(f"/proc/{pid}/exe").samefile(f"/proc/{vmm_pid(sandbox.id)}/exe")
    assert shared == (VMM == "qemu")


@pytest.mark.main_path
def test_limits(shared_sandbox, pid):
    def setting(*names):
        files = [group / name for group in cgroups_of(shared_sandbox.id) for name in names]
        file = next(file for file in files if file.exists())
        assert str(pid) in (file.parent / "cgroup.procs").read_text().split()
        return int(file.read_text().split()[0])

    assert 512 < setting("memory.max", "memory.limit_in_bytes") / 2**20 < 800
    assert setting("cpu.max", "cpu.cfs_quota_us") == 150000
    assert setting("pids.max") == 160
    limits = {
        line[:25].strip(): line[25:].split()[:2]
        for line in Path(f"/proc/{pid}/limits").read_text().splitlines()
    }
    # This one is a soft limit, which the seccomp filter keeps the VMM from raising.
    largest_file_mib = 512 + 16384 if VMM == "firecracker" else 10240
    assert limits["Max file size"][0] == str(largest_file_mib * 2**20)
    assert (limits["Max open files"][1], limits["Max core file size"][1]) == ("1024", "0")


def test_a_guest_cannot_fill_the_host_through_its_console(sandbox):
    run = os.statvfs(f"/proc/{vmm_pid(sandbox.id)}/root/run")
    assert run.f_blocks * run.f_frsize == 256 * 1024
    sandbox.sh("echo marker > /dev/console")
    console = Path(f"/proc/{vmm_pid(sandbox.id)}/root/run/console")
    assert b"marker" in console.read_bytes()


@pytest.mark.skipif(VMM != "qemu", reason="Firecracker's machine is not ours to choose")
def test_the_machine_has_no_pic_whose_stray_tick_could_end_a_boot(shared_sandbox):
    # The mask of a PIC that nobody has set up reads as 00; a port with nothing behind it as ff.
    assert shared_sandbox.sh(["python3", "-c", READ_PIC_MASK]) == "ff"
