"""A sandbox that runs guest_server.py, and the ways in to its ports."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from guest_files import Files
from harness import PATIENCE

from client import expect


def serve_in(sandbox):
    """No command is left running, so the sandbox can be idle."""
    Files(sandbox).write("/srv/server.py", Path(__file__).with_name("guest_server.py").read_bytes())
    sandbox.sh("(setsid python3 /srv/server.py 2>/dev/null &) | head -n 1")
    return sandbox


def assert_echoes(peer, data):
    """The server speaks first, and last, after we have closed our half."""

    def send():
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)

    with peer.makefile("rb") as incoming, ThreadPoolExecutor() as pool:
        assert incoming.readline() == b"hello\n"
        pool.submit(send)
        assert incoming.read() == data + b"bye\n"


def name_of(box, port=8000):
    return f"{port}-{box.id.replace('_', '-')}.localhost"


def by_name(box, token=None, port=8000):
    return {"Host": name_of(box, port), **({"Authorization": f"Bearer {token}"} if token else {})}


def set_port(box, action, port=8000, **body):
    return expect(box.api.post(f"{box.path}/ports/{port}/{action}", json=body), 200)["exposure"]


@contextmanager
def tunnel(server, box, port, token):
    with socket.create_connection(("127.0.0.1", server.port), 60 * PATIENCE) as peer:
        authority = f"{name_of(box, port)}:1"
        fields = f"Host: {authority}\r\nProxy-Authorization: Bearer {token}\r\n"
        peer.sendall(f"CONNECT {authority} HTTP/1.1\r\n{fields}\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += peer.recv(1)
        assert head.startswith(b"HTTP/1.1 200")
        yield peer
