"""A sandbox that stands for a database, and another that reaches it."""

from egress import policy
from http_ends import Wire
from origins import NAMELESS

ECHO = """
import socket, socketserver, threading
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hi")
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye")
socketserver.ThreadingTCPServer.request_queue_size = 256
for port in (5432, 5433, 443):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", port), Echo)
    threading.Thread(target=server.serve_forever).start()
print("ready", flush=True)
"""


def serve_echo(box):
    """On 443, 5432 and 5433 it says "hi", echoes, and says "bye" after the end of the input."""
    box.start(["python3", "-c", ECHO])
    return box


def reaching(name, *ports, **more):
    return policy({"sandbox": name, "ports": list(ports)}, **more)


def dial(link, name, port=5432):
    return Wire(link.connect(*link.resolve(f"{name}.sandbox.internal"), port, timeout=60))


def greeting(link, address, port=5432):
    """Empty if the connection is refused."""
    try:
        with Wire(link.connect(address, port, timeout=60)) as wire:
            wire.send(NAMELESS)  # a gateway reads before it refuses, to answer HTTP in kind
            return wire.some(2)
    except ConnectionError:
        return b""
