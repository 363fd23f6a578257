"""An Airlock server, and a plain HTTP client of it. Parts whose peer is a bare QEMU use QEMU."""

import copy
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any, Self


class Server:
    def __init__(
        self,
        work: Path,
        *flags: str | Path,
        pool: int = 0,
        vmm: str = "qemu",
        build: Path = Path("build"),
    ) -> None:
        self.vmm, self.program = vmm, str(build / "airlock")
        self.flags = (*flags, "--pool", str(pool))
        self.data = work / "data"
        self.state = self.data / "private/state"
        self.log = work / "log"

    def __enter__(self) -> Self:
        command = [self.program, "serve", "--vmm", self.vmm, "--data-dir", str(self.data)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*command, *self.flags], stderr=log)
        while "ready at" not in self.log.read_text():
            if self.process.poll() is not None:
                raise SystemExit(self.log.read_text())
            time.sleep(0.1)
        port = int((self.data / "url").read_text().rpartition(":")[2])
        self.connect(port, (self.data / "token").read_text().strip())
        return self

    def __exit__(self, *_: object) -> None:
        self.delete_all()
        self.process.terminate()
        self.process.wait()

    def state_as_seen(self) -> Path:
        """The state folder with the loop file's contents, which only the server has mounted."""
        return Path(f"/proc/{self.process.pid}/cwd")

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Its sandboxes run on meanwhile."""
        self.process.terminate()
        self.process.wait()
        try:
            yield
        finally:
            self.__enter__()

    def connect(self, port: int, key: str) -> None:
        self.key, self.connection = key, HTTPConnection("127.0.0.1", port)
        self.headers = {"Authorization": f"Bearer {key}", "Prefer": "wait=300"}

    def client(self) -> Self:
        """The same server, over a connection of its own."""
        other = copy.copy(self)
        other.connect(self.connection.port, self.key)
        return other

    def send(self, method: str, path: str, body: object = None, **fields: str) -> HTTPResponse:
        data = None if body is None else json.dumps(body).encode()
        typed = {"Content-Type": "application/json"} if data else {}
        self.connection.request(method, path, data, {**self.headers, **typed, **fields})
        return self.connection.getresponse()

    def call(self, method: str, path: str, body: object = None) -> Any:
        return json.load(self.send(method, path, body))

    def stream(self, sandbox: str, *argv: str) -> HTTPResponse:
        path = f"/v1/sandboxes/{sandbox}/commands"
        return self.send("POST", path, {"command": argv}, Accept="text/event-stream")

    def run(self, sandbox: str, *argv: str) -> None:
        events = self.stream(sandbox, *argv).read()
        if b'"exit_code":0' not in events:
            raise SystemExit(f"{argv}: {events!r}")

    def describe(self) -> str:
        system = self.call("GET", "/v1/system")
        return f"{system['vmm']} {system['vmm_version']}, {system['accelerator']}"

    def pool(self) -> Any:
        return self.call("GET", "/admin/api/v1/warm-pools")["data"][0]

    def await_full_pool(self) -> None:
        def is_full(pool: Any) -> bool:
            return bool(pool["ready_slots"] >= pool["target_ready_slots"] and pool["standby_slots"])

        while not all(map(is_full, self.call("GET", "/admin/api/v1/warm-pools")["data"])):
            time.sleep(0.05)

    def delete_all(self) -> None:
        while sandboxes := self.call("GET", "/v1/sandboxes")["data"]:
            for sandbox in sandboxes:
                self.delete(sandbox["id"])

    def succeed(self, method: str, path: str, body: object = None) -> Any:
        """Returns the reply, once its operation has succeeded."""
        reply = self.call(method, path, body)
        if reply.get("operation", {}).get("state") != "succeeded":
            raise SystemExit(f"{method} {path}: {reply}")
        return reply

    def operate(self, method: str, path: str, body: object = None) -> str:
        return str(self.succeed(method, path, body)["sandbox_id"])

    def create(self, **settings: object) -> str:
        return self.operate("POST", "/v1/sandboxes", settings or None)

    def delete(self, sandbox: str) -> None:
        self.operate("DELETE", f"/v1/sandboxes/{sandbox}")

    def time_create(self) -> float:
        """Seconds for the whole call: the guest has its identity and the record is on disk."""
        started = time.perf_counter()
        sandbox = self.create()
        elapsed = time.perf_counter() - started
        self.delete(sandbox)
        return elapsed


@contextmanager
def server_of_build(build: Path, work: Path, *flags: str | Path) -> Iterator[Server]:
    """A second server, beside the one of this build."""
    with (
        tempfile.TemporaryDirectory(dir=work) as folder,
        Server(Path(folder), "--listen", "127.0.0.1:0", *flags, build=build) as server,
    ):
        yield server
