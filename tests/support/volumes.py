"""Volumes, and Python programs in guests that a test talks to step by step."""

import json
from contextlib import contextmanager, suppress
from urllib.parse import quote

from harness import cgroups_matching, status_of, unique_name

from client import expect


class Volume:
    def __init__(self, api, name=None, **body):
        self.api, self.name = api, name or unique_name()
        accepted = expect(api.post("/v1/volumes", json={"name": self.name, **body}), 202)
        self.id = accepted["volume_id"]
        self.path = f"/v1/volumes/{self.id}"

    def info(self):
        return expect(self.api.get(self.path), 200)

    def mount(self, path="/v", permissions="read_write"):
        return {"volume_id": self.id, "mount": path, "permissions": permissions}

    def sandbox(self, permissions="read_write", **body):
        """A new one that has it at /v."""
        return self.api.create(volume_mounts=[self.mount("/v", permissions)], **body)

    def read(self, path):
        response = self.api.get(f"{self.path}/files/content?path={quote(path)}")
        assert response.status_code == 200, response.text
        return response.content

    def write(self, path, content):
        url = f"{self.path}/files/content?parents=true&path={quote(path)}"
        response = self.api.request("PUT", url, content=content)
        assert response.is_success, response.text

    def delete(self):
        return self.api.request("DELETE", self.path)

    def folder(self, server):
        """Where the host keeps it."""
        return server.data / "private/volumes" / self.id


def file_servers_of(sandbox_id):
    digits = sandbox_id.removeprefix("sbx_").replace("-", "")
    found = set()
    for cell in cgroups_matching(f"airlock-*/mount{digits}*"):
        with suppress(OSError):
            pids = (cell / "cgroup.procs").read_text().split()
            found |= {int(pid) for pid in pids if status_of(pid)["Uid"][0] != "0"}
    return sorted(found)


# Runs each line that is written to its pipe, and answers with the value or the errno's name.
STEPPER = """
import errno, fcntl, json, mmap, os, sqlite3, sys
folder = sys.argv[1]
os.mkdir(folder)
os.mkfifo(folder + "/in")
os.mkfifo(folder + "/out")
print("ready", flush=True)
names = dict(globals())
while True:
    with open(folder + "/in") as pipe:
        *statements, last = pipe.read().split(";")
    try:
        for statement in statements:
            exec(statement.strip(), names)
        answer = eval(last.strip() or "None", names)
    except OSError as error:
        answer = errno.errorcode[error.errno]
    except Exception as error:
        answer = repr(error)
    with open(folder + "/out", "w") as pipe:
        json.dump(answer, pipe, default=lambda value: bytes(value).decode())
"""


class Stepper:
    """A process that keeps its files and locks between steps. Its pipes come along into forks."""

    def __init__(self, sandbox):
        self.sandbox, self.folder = sandbox, f"/run/{unique_name()}"
        self.process = sandbox.start(["python3", "-c", STEPPER, self.folder])

    def __call__(self, step, sandbox=None):
        script = 'printf %s "$1" >$0/in; cat $0/out'
        return json.loads((sandbox or self.sandbox).sh(["sh", "-c", script, self.folder, step]))


@contextmanager
def serving(server, folder, target, *flags, **options):
    """`airlock mount`, from when it is ready."""
    with server.spawn_cli("mount", *flags, folder, target, **options) as process:
        try:
            assert process.stdout.readline().startswith(b"Serving")
            yield process
        finally:
            process.terminate()
