"""A sandbox that runs guest_server.py."""

import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from guest_files import Files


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
