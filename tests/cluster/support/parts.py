"""What every process of a cluster has: a host, a log, and ways to end."""

import signal
import subprocess
from contextlib import suppress

from harness import PATIENCE, children_of, eventually, is_running, kill_all, status_of


def is_resizer(pid):
    with suppress(OSError):
        return status_of(pid)["Name"] == ["airlock-resizer"]
    return False


class Part:
    """A subclass has `launch`, which does not wait, and `is_ready`."""

    STOP = signal.SIGTERM

    def __init__(self, name, host, folder):
        self.name, self.host, self.folder = name, host, folder
        self.port = next(host.ports)
        self.log_file, self.log_start, self.process = folder / "log", 0, None
        folder.mkdir()
        self.log_file.touch()

    def open_log(self):
        assert not self.process, f"{self.name} is already started"
        self.log_start = self.log_file.stat().st_size
        return self.log_file.open("a")

    def spawn(self, argv, env):
        with self.open_log() as log, self.host.namespace.entered():
            self.process = subprocess.Popen(
                argv, env=env, cwd="/", stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def log(self, start=None):
        """By default, since it was last started."""
        start = self.log_start if start is None else start
        return self.log_file.read_bytes()[start:].decode(errors="replace")

    def await_ready(self):
        eventually(lambda: self.process.poll() is not None or self.is_ready(), 180)
        if self.process.poll() is not None:
            self.process = None
            raise AssertionError(f"{self.name} did not start:\n{self.log()}")
        return self

    def start(self, *flags):
        self.launch(*flags)
        return self.await_ready()

    def stop(self):
        # The resizer stays for as long as a sandbox runs.
        children = [pid for pid in children_of(self.process.pid) if not is_resizer(pid)]
        self.process.send_signal(self.STOP)
        status = self.process.wait(90 * PATIENCE)
        self.process = None
        eventually(lambda: not any(map(is_running, children)))
        assert status == 0, f"{self.name} ended with {status}:\n{self.log()}"

    def kill(self):
        """With its children. It is frozen first, so that it makes no more of them."""
        self.process.send_signal(signal.SIGSTOP)
        if self.process.poll() is None:
            kill_all([*children_of(self.process.pid), self.process.pid])
        self.process.wait()
        self.process = None

    def restart(self, *flags):
        self.stop()
        return self.start(*flags)

    def close(self):
        try:
            if self.process:
                self.stop()
        finally:
            if self.process:
                self.kill()
