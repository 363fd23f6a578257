"""Runs servers, the command line and other programs, and looks at them from the host."""

import ctypes
import mmap
import os
import re
import resource
import signal
import socket
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import httpx

from client import Api

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("AIRLOCK_TEST_BUILD", ROOT / "build/sanitized"))
VMM = os.environ.get("AIRLOCK_TEST_VMM", "qemu")
ACCEL = os.environ.get("AIRLOCK_TEST_ACCEL", "tcg")
FIRECRACKER = os.environ.get("AIRLOCK_TEST_FIRECRACKER") or None

# Many tests count what is left on the host, so only those that ask for spares get them.
POOL = os.environ.get("AIRLOCK_TEST_POOL", "0")

# The shared server is then an API server with a node behind it.
THROUGH_CLUSTER = os.environ.get("AIRLOCK_TEST_CLUSTER") == "1"

# The lab is an emulated machine with VMs inside, and many times slower.
IN_LAB = "AIRLOCK_TEST_LAB" in os.environ
PATIENCE = 8 if IN_LAB else 1

# A small quarantine keeps freed memory from looking like growth.
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "ASAN_OPTIONS": "quarantine_size_mb=4:exitcode=99",
    "UBSAN_OPTIONS": "print_stacktrace=1:exitcode=99",
}
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error")
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000


def leave_the_network():
    """Moves into a network namespace with no route out. It comes before any thread or socket."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(f"cannot create a network namespace: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    routes = subprocess.run(["ip", "route"], check=True, capture_output=True).stdout
    assert not routes, f"{socket.if_nameindex()} have routes"
    for name in [name for name in os.environ if name.startswith("SPACE_")]:
        del os.environ[name]
    # The floods need more descriptors than the usual 1024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def keep_mounts_private():
    """No mount outlives the tests, or reaches another worker. Servers still follow the tests'
    mounts and unmounts, as they follow a host's. It comes before any thread."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        raise OSError(f"cannot create a mount namespace: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--make-rshared", "/"], check=True)


def reset_inherited_signals():
    """Lets the programs that tests start receive every signal, however pytest was started.

    A child inherits ignored and blocked signals: nohup ignores SIGHUP, and a script's background
    job ignores SIGINT and SIGQUIT. A handler is not inherited, so one that does nothing keeps
    pytest itself immune."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Python ignores these two itself, and restores them in its children.
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds * PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05 * PATIENCE)
    return result


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def is_running(pid):
    try:
        return status_of(pid)["State"][0] != "Z"
    except OSError:
        return False


def children_of(pid):
    with suppress(OSError):
        return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def open_files_of(pid):
    names = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # closed since the listing
            names.append(os.readlink(link))
    return names


def kill_all(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_running, pids)))


def cgroups_matching(pattern):
    """In the one hierarchy of version 2, or in each of version 1."""
    root = Path("/sys/fs/cgroup")
    return [*root.glob(pattern), *root.glob(f"*/{pattern}")]


def cgroups_of(sandbox_id):
    return cgroups_matching(f"airlock-*/{sandbox_id}.*")


def process_in_cell(sandbox_id, place):
    """A cell has four user ids, each with its place. KVM adds a thread of root's."""
    for pid in (cgroups_of(sandbox_id)[0] / "cgroup.procs").read_text().split():
        with suppress(OSError):
            uid = int(status_of(pid)["Uid"][0])
            if uid and uid % 4 == place:
                return int(pid)
    return None


def vmm_pid(sandbox_id):
    pid = process_in_cell(sandbox_id, 0)
    assert pid
    return pid


def gateway_pid(sandbox_id):
    """None while it has none."""
    return process_in_cell(sandbox_id, 1)


def airlock(*arguments, env=None, **options):
    options = {"capture_output": True, "timeout": 120 * PATIENCE, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        [BUILD / "airlock", *arguments], env={**ENVIRONMENT, **(env or {})}, **options
    )
    assert not SANITIZER_REPORT.search(result.stderr.decode(errors="replace")), result.stderr
    return result


def tool(*argv, **options):
    result = subprocess.run(argv, capture_output=True, timeout=300 * PATIENCE, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def succeed(server, *arguments, **options):
    result = server.cli(*arguments, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result


def printed(server, *arguments, **options):
    return succeed(server, *arguments, **options).stdout.decode().strip()


def refusal(server, *arguments, **options):
    result = server.cli(*arguments, **options)
    assert result.returncode == 1, result.stderr.decode()
    return result.stderr.decode().splitlines()[-1]


def unique_name():
    return f"t{uuid.uuid4().hex[:10]}"


def plain_client(server, key=None):
    """It checks no reply against the contract."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(
        base_url=server.url, headers=headers, timeout=60 * PATIENCE, trust_env=False
    )


def data_ranges(file):
    """The parts of a sparse file that are no holes."""
    end = 0
    with suppress(OSError):  # past the last of them
        while True:
            start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            yield start, end


def holds(path, needles):
    with open(path, "rb") as file:
        if not Path(path).stat().st_size:
            return False
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as whole:
            parts = list(data_ranges(file))
            return any(whole.find(needle, *part) >= 0 for needle in needles for part in parts)


class Server:
    def __init__(self, folder, data=None, looks_inside=True):
        """With `looks_inside`, `state` shows what is in the loop file until the `with` ends."""
        self.looks_inside = looks_inside
        self.data = data or folder / "data"
        self.state = self.data / "private/state"
        self.loop_file = self.data / "private/storage.img"
        self.log_file = folder / "log"
        self.process = None
        self.api = None
        self.client_env = {"AIRLOCK_DATA_DIR": str(self.data)}

    def command(self, *flags):
        firecracker = ["--firecracker", FIRECRACKER] if FIRECRACKER else []
        return [
            *("serve", "--data-dir", self.data, "--guest-dir", ROOT / "build/guest"),
            *("--listen", "127.0.0.1:0", "--vmm", VMM, "--accel", ACCEL, *firecracker),
            *("--pool", POOL, *flags),
        ]

    def start(self, *flags, env=None, verify=True, wrapper=(), build=BUILD):
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [*wrapper, build / "airlock", *self.command(*flags)],
                env={**ENVIRONMENT, **(env or {})},
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        eventually(lambda: "ready at" in self.log() or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.log()
        self.url = (self.data / "url").read_text().strip()
        self.port = int(self.url.rpartition(":")[2])
        self.token = (self.data / "token").read_text().strip()
        self.api = Api(self.url, self.token, 60 * PATIENCE, verify)
        if self.looks_inside:
            self.mount_loop_file()
        return self

    def mount_loop_file(self):
        """As the manual tells an operator to. `mount` uses the server's loop device."""
        place = self.state / "storage"
        if self.loop_file.exists() and not place.is_mount():
            tool("mount", "-o", "loop,nodiscard,noatime,commit=5", self.loop_file, place)

    def unmount_loop_file(self):
        if os.path.ismount(self.state / "storage"):
            tool("umount", "--lazy", self.state / "storage")

    def refusal(self, *flags):
        """What it says when it will not start with these flags."""
        result = airlock(*self.command(*flags))
        assert result.returncode != 0
        return result.stderr.decode()

    def stop(self, how=signal.SIGTERM):
        launcher = self.launcher_pid()
        self.process.send_signal(how)
        status, self.process = self.process.wait(60 * PATIENCE), None
        self.api.close()
        eventually(lambda: not is_running(launcher))
        assert not SANITIZER_REPORT.search(self.log()), self.log()
        assert status == (-how if how == signal.SIGKILL else 0), self.log()

    def restart(self, *flags, how=signal.SIGTERM):
        self.stop(how)
        return self.start_again(*flags)

    def start_again(self, *flags, **options):
        """Comes back on the same port, so that handles on its sandboxes stay good."""
        api = self.api
        api.close()
        self.start("--listen", f"127.0.0.1:{self.port}", *flags, **options)
        self.api.close()
        self.api = api
        api.reopen()
        return self

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.state / "airlock.db")) as db, db:
            return db.execute(statement, values).fetchall()

    def log(self):
        return self.log_file.read_text()

    def launcher_pid(self):
        return children_of(self.process.pid)[0]

    def cli(self, *arguments, env=None, **options):
        return airlock(*arguments, env={**self.client_env, **(env or {})}, **options)

    def spawn_cli(self, *arguments, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
        env = {**ENVIRONMENT, **self.client_env, **(env or {})}
        return subprocess.Popen([BUILD / "airlock", *arguments], env=env, **options)

    def descriptors(self):
        """The daemon's and the launcher's, but for the sockets of HTTP clients."""
        tcp = Path("/proc/thread-self/net/tcp").read_text().splitlines()[1:]
        clients = {f"socket:[{line.split()[9]}]" for line in tcp}
        targets = open_files_of(self.process.pid) + open_files_of(self.launcher_pid())
        return sorted(target for target in targets if target not in clients)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.delete_all_and_stop()
        finally:
            self.unmount_loop_file()

    def delete_all_and_stop(self):
        """Cells outlive a server, so one is started if need be to delete the sandboxes."""
        if self.process and self.process.poll() is not None:
            died, self.process = self.log(), None
            self.delete_all_and_stop()
            raise AssertionError(f"the server died:\n{died}")
        if not self.process:
            self.mount_loop_file()
        if not self.process and any(self.state.glob("machines/sbx_*")):
            self.start()
        if self.process:
            for sandbox_id in self.api.sandbox_ids():
                self.api.sandbox(sandbox_id).delete()
            for snapshot_id in self.api.snapshot_ids():
                self.api.request("DELETE", f"/v1/snapshots/{snapshot_id}")
            self.stop()
