"""An Airlock server on QEMU, and a plain HTTP client of it."""

import json
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self


class Server:
    def __init__(self, work: Path, *flags: str | Path) -> None:
        self.flags = flags
        self.data = work / "data"
        self.state = self.data / "private/state"
        self.log = work / "log"

    def __enter__(self) -> Self:
        command = ["build/airlock", "serve", "--vmm", "qemu", "--data-dir", str(self.data)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*command, *self.flags], stderr=log)
        while "ready at" not in self.log.read_text():
            if self.process.poll() is not None:
                raise SystemExit(self.log.read_text())
            time.sleep(0.1)
        self.key = (self.data / "token").read_text().strip()
        self.headers = {"Authorization": f"Bearer {self.key}", "Prefer": "wait=60"}
        self.connection = HTTPConnection("127.0.0.1", 8080)
        return self

    def __exit__(self, *_: object) -> None:
        for sandbox in self.call("GET", "/v1/sandboxes")["data"]:
            self.delete(sandbox["id"])
        self.process.terminate()
        self.process.wait()

    def call(self, method: str, path: str) -> Any:
        self.connection.request(method, path, headers=self.headers)
        return json.load(self.connection.getresponse())

    def operate(self, method: str, path: str) -> str:
        reply = self.call(method, path)
        if reply.get("operation", {}).get("state") != "succeeded":
            raise SystemExit(f"{method} {path}: {reply}")
        return str(reply["sandbox_id"])

    def create(self) -> str:
        return self.operate("POST", "/v1/sandboxes")

    def delete(self, sandbox: str) -> None:
        self.operate("DELETE", f"/v1/sandboxes/{sandbox}")

    def time_create(self) -> float:
        """Seconds for the whole call: the guest has its identity and the record is on disk."""
        started = time.perf_counter()
        sandbox = self.create()
        elapsed = time.perf_counter() - started
        self.delete(sandbox)
        return elapsed
