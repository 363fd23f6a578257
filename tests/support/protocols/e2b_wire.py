"""E2B's protocol by hand, for what no SDK would send."""

import base64
import json

import httpx
from harness import PATIENCE, eventually


def framed(message, flags=0):
    body = json.dumps(message).encode()
    return bytes([flags]) + len(body).to_bytes(4) + body


def unframed(data):
    while data:
        end = 5 + int.from_bytes(data[1:5])
        yield json.loads(data[5:end])
        data = data[end:]


def refusal(response, status):
    """The message of an error, which must have E2B's shape."""
    assert response.status_code == response.json()["code"] == status, response.text
    return response.json()["message"]


class E2b(httpx.Client):
    def __init__(self, server, key=None):
        fields = {"X-API-Key": key or server.token}
        super().__init__(base_url=server.url, headers=fields, timeout=60 * PATIENCE)

    def attempt(self, **body):
        return self.post("/v2/sandboxes", json={"templateID": "base", **body})

    def create(self, **body):
        response = self.attempt(**body)
        assert response.status_code == 201, response.text
        return Envd(self, response.json())


class Envd:
    def __init__(self, client, reply):
        self.client, self.reply, self.id = client, reply, reply["sandboxID"]
        self.token = reply["envdAccessToken"]
        self.native_id = "sbx_" + "-".join(
            self.id[a:b] for a, b in [(0, 8), (8, 12), (12, 16), (16, 20), (20, 32)]
        )

    def request(self, method, path, fields=None, **options):
        """Without the API key."""
        fields = {"X-Access-Token": self.token, **(fields or {})}
        url = self.client.base_url.join(path)
        return self.client.send(httpx.Request(method, url, headers=fields, **options))

    def stream(self, method, content, **fields):
        fields = {"Content-Type": "application/connect+json", **fields}
        response = self.request("POST", f"/process.Process/{method}", fields, content=content)
        assert response.status_code == 200, response.text
        return list(unframed(response.content))

    def sh(self, script):
        messages = self.stream("Start", framed({"process": {"cmd": "sh", "args": ["-c", script]}}))
        assert messages[-1] == {}, messages
        pieces = (each["event"].get("data", {}).get("stdout", "") for each in messages[:-1])
        return b"".join(map(base64.b64decode, pieces)).decode().strip()

    def on_files(self, method, **message):
        return self.request("POST", f"/filesystem.Filesystem/{method}", json=message)

    def watch(self, path, **options):
        response = self.on_files("CreateWatcher", path=path, **options)
        assert response.status_code == 200, response.text
        return response.json()["watcherId"]

    def reports_gap(self, watcher):
        response = self.on_files("GetWatcherEvents", watcherId=watcher)
        return response.status_code == 400 and "may have missed changes" in response.text

    def created_files(self, watcher):
        """The events for new files that a watcher has seen since it was last asked."""
        response = self.on_files("GetWatcherEvents", watcherId=watcher)
        assert response.status_code == 200, response.text
        return [each for each in response.json()["events"] if each["type"] == "EVENT_TYPE_CREATE"]


class Draft:
    """A build that has been announced and not started."""

    def __init__(self, client, name, **body):
        response = client.post("/v3/templates", json={"name": name, **body})
        assert response.status_code == 202, response.text
        self.client, self.name = client, name
        self.path = f"/templates/{name}/builds/{response.json()['buildID']}"

    def offer(self, files_hash):
        response = self.client.get(f"/templates/{self.name}/files/{files_hash}")
        assert response.status_code == 201, response.text
        return response.json()

    def start(self, *names):
        """Copies to /NAME the file NAME of the upload NAME."""
        steps = [{"type": "COPY", "args": [each, f"/{each}"], "filesHash": each} for each in names]
        return self.client.post(f"/v2{self.path}", json={"fromTemplate": "base", "steps": steps})

    def status(self):
        response = self.client.get(f"{self.path}/status")
        assert response.status_code == 200, response.text
        return response.json()["status"]

    def outcome(self):
        eventually(lambda: self.status() != "building", 120)
        return self.status()
