"""A sandbox's file routes, and archives to send to them."""

import base64
import io
import tarfile
from urllib.parse import quote

from client import expect


def b64(data):
    return base64.b64encode(data).decode()


class Files:
    def __init__(self, sandbox):
        self.api, self.root = sandbox.api, f"{sandbox.path}/files"

    def attempt(self, verb, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return self.api.post(f"{self.root}:{verb}", json=body, headers=headers)

    def call(self, verb, **body):
        return expect(self.attempt(verb, **body), 200)

    def stat(self, path, **body):
        return self.call("stat", path=path, **body)["entry"]

    def write(self, path, data, **body):
        return self.call("write", path=path, data_base64=b64(data), **body)

    def names(self, path, **body):
        return [entry["path"] for entry in self.call("list", path=path, **body)["entries"]]

    def url(self, path, kind="content", **query):
        more = "".join(f"&{name}={str(value).lower()}" for name, value in query.items())
        return f"{self.root}/{kind}?path={quote(path, safe='')}{more}"

    def get(self, path, kind="content", **query):
        response = self.api.get(self.url(path, kind, **query))
        assert response.status_code == 200, response.text
        return response.content

    def put(self, path, content, kind="content", **query):
        return self.api.request("PUT", self.url(path, kind, **query), content=content)


def archive_of(*entries):
    """Each is (name, contents), or (name, the other attributes of a TarInfo)."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, what in entries:
            info, data = tarfile.TarInfo(name), what if isinstance(what, bytes) else b""
            for key, value in ({"size": len(data)} if data is what else what).items():
                setattr(info, key, value)
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()
