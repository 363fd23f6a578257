"""Origins for real clients: files, git, and small registries for pip, apt and npm.

An application takes a Request and returns a status, headers and a body."""

import base64
import hashlib
import io
import json
import os
import subprocess
import tarfile
import zipfile
from dataclasses import dataclass
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

import h2.config
import h2.connection
import h2.events


@dataclass
class Request:
    scheme: str
    version: str
    method: str
    path: str
    headers: dict
    body: bytes = b""


class Http1(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def read_body(self):
        if "transfer-encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def do_GET(self):
        scheme = "https" if hasattr(self.connection, "cipher") else "http"
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(scheme, "1.1", self.command, self.path, headers, self.read_body())
        status, headers, body = self.server.answer(request)
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


class Origin:
    """Serves an application on ports 80 and 443 of a name, and keeps what it `received`."""

    def __init__(self, outside, name, application, alpn=("http/1.1",)):
        self.name, self.application, self.received = name, application, []
        self.context = outside.authority.context(name, alpn=alpn)
        address = outside.host(name)
        outside.serve(address, 80, self.over_http1)
        outside.serve(address, 443, self.over_tls)

    def answer(self, request):
        self.received.append(request)
        return self.application(request)

    def over_tls(self, plain):
        with self.context.wrap_socket(plain, server_side=True) as connection:
            over = (
                self.over_http2 if connection.selected_alpn_protocol() == "h2" else self.over_http1
            )
            over(connection)

    def over_http1(self, connection):
        Http1(connection, None, self)

    def over_http2(self, connection):
        """Enough for requests without a body and replies that fit a frame."""
        peer = h2.connection.H2Connection(h2.config.H2Configuration(False, "ascii"))
        peer.initiate_connection()
        while data := connection.recv(65536):
            for event in peer.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    fields = dict(event.headers)
                    request = Request("https", "2", fields[":method"], fields[":path"], fields)
                    status, headers, body = self.answer(request)
                    peer.send_headers(event.stream_id, [(":status", str(status)), *headers.items()])
                    peer.send_data(event.stream_id, body, end_stream=True)
            connection.sendall(peer.data_to_send())

    def values(self, header):
        return {request.headers.get(header) for request in self.received}

    def paths(self):
        return [request.path for request in self.received]


def greeting(_):
    return 200, {}, b"hello"


def files(contents, content_type="application/octet-stream"):
    def application(request):
        body = contents.get(unquote(request.path))
        return (404, {}, b"") if body is None else (200, {"content-type": content_type}, body)

    return application


def redirect(base):
    return lambda request: (302, {"location": base + request.path}, b"")


def private(authorization, application):
    challenge = (401, {"www-authenticate": f'{authorization.split()[0]} realm="private"'}, b"")
    return lambda request: (
        application(request) if request.headers.get("authorization") == authorization else challenge
    )


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def git(folder, *arguments, env=None, **options):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **(env or {})}
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@git.test"]
    return subprocess.check_output([*command, *arguments], env=env, **options)


def git_backend(folder):
    def application(request):
        path, _, query = request.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "test",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
            "HTTP_GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        }
        head, body = git(folder, "http-backend", env=env, input=request.body).split(b"\r\n\r\n", 1)
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body

    return application


def python_index(name, source, files_url):
    """Two applications: the index, and the host of its one wheel."""
    info, wheel = f"{name}-1.0.dist-info", io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    path = f"/{name}-1.0-py3-none-any.whl"
    digest = hashlib.sha256(wheel.getvalue()).hexdigest()
    page = f'<!DOCTYPE html><a href="{files_url}{path}#sha256={digest}">{path[1:]}</a>'
    return files({f"/simple/{name}/": page.encode()}, "text/html"), files({path: wheel.getvalue()})


def apt_repository(folder, names):
    """A flat one. Each package holds /opt/NAME, which holds its name."""
    contents, index = {}, ""
    for name in names:
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\n"
        control += "Maintainer: test <test@apt.test>\nDescription: test\n"
        for path, text in {"DEBIAN/control": control, f"opt/{name}": f"{name}\n"}.items():
            (folder / name / path).parent.mkdir(0o755, parents=True)
            (folder / name / path).write_text(text)
        subprocess.run(["dpkg-deb", "-Zgzip", "-b", folder / name], check=True)
        deb = contents[f"/{name}.deb"] = (folder / f"{name}.deb").read_bytes()
        index += f"{control}Filename: {name}.deb\nSize: {len(deb)}\n"
        index += f"SHA256: {hashlib.sha256(deb).hexdigest()}\n\n"
    digest = hashlib.sha256(index.encode()).hexdigest()
    release = f"Date: {formatdate(0, usegmt=True)}\nSHA256:\n {digest} {len(index)} Packages\n"
    return files({**contents, "/./Packages": index.encode(), "/./Release": release.encode()})


def npm_registry(name, source, url):
    manifest, packed = {"name": name, "version": "1.0.0"}, io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in {"package.json": json.dumps(manifest), "index.js": source}.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    path = f"/{name}/-/1.0.0.tgz"
    manifest["dist"] = {
        "tarball": url + path,
        "shasum": hashlib.sha1(packed.getvalue()).hexdigest(),
    }
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    return files({f"/{name}": json.dumps(listing).encode(), path: packed.getvalue()})
