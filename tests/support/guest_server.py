"""Runs in a guest. Port 8000, on loopback only, has a web server; the others echo bytes."""

import base64
import hashlib
import json
import os
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

CANNED = {
    "/junk": b"I do not speak HTTP\r\n\r\n",
    "/ambiguous": b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "/cut": b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nabc",
    "/switch": b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n",
    "/until-close": b"HTTP/1.0 200 OK\r\n\r\nto the end",
    "/moved": b"HTTP/1.0 301 Moved\r\nLocation: http://localhost:8000/dir/\r\n\r\n",
    "/greedy": b"HTTP/1.1 302 Found\r\nLocation: /next\r\n"
    b"Set-Cookie: a=b; Path=/; domain=localhost\r\n"
    b'Clear-Site-Data: "*"\r\nService-Worker-Allowed: /\r\nContent-Length: 0\r\n\r\n',
}


class Web(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def pieces(self):
        if "Transfer-Encoding" not in self.headers:
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def reply(self, value):
        body = json.dumps(value).encode()
        head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body)
        self.wfile.write(head + (b"" if self.command == "HEAD" else body))

    def send_frame(self, data):
        self.wfile.write(bytes([0x81, 126]) + len(data).to_bytes(2) + data)

    def websocket(self):
        """Sends the request's fields, and then echoes one short message."""
        salted = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(salted.encode()).digest())
        self.wfile.write(
            b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Accept: %s\r\n\r\n" % accept
        )
        self.send_frame(str(self.headers).encode())
        length, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
        data = bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(length)))
        self.wfile.write(bytes([0x81, length]) + data)

    def do_GET(self):
        self.close_connection = True
        if self.path in CANNED:
            self.wfile.write(CANNED[self.path])
        elif self.path == "/drip":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\n\r\n")
            self.rfile.read()
        elif self.path in ("/reset", "/endless"):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\npart")
            self.rfile.read(self.path == "/endless")
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1] + 7 * [0]))
            os.close(self.request.detach())
        elif self.path == "/json/version":
            self.reply({"webSocketDebuggerUrl": f"ws://{self.headers['Host']}/devtools/browser/1"})
        elif "Upgrade" in self.headers:
            self.websocket()
        else:
            digest = hashlib.md5(b"".join(self.pieces())).hexdigest()
            fields = {name.lower(): value for name, value in self.headers.items()}
            self.reply({"line": f"{self.command} {self.path}", "fields": fields, "md5": digest})

    do_HEAD = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello\n")
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
        self.request.sendall(b"bye\n")


class Listen(socketserver.StreamRequestHandler):
    """Has nothing to say, and writes down what it is told."""

    def handle(self):
        self.request.shutdown(socket.SHUT_WR)
        with open("/srv/told", "wb") as told:
            told.write(self.rfile.read())


for host, port, handler in [
    ("127.0.0.1", 7100, Listen),
    ("127.0.0.1", 8000, Web),
    ("127.0.0.1", 7000, Echo),
    ("::1", 7001, Echo),
    ("169.254.0.21", 7002, Echo),
]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    settings = {"address_family": family, "request_queue_size": 128}
    server = type("Server", (socketserver.ThreadingTCPServer,), settings)((host, port), handler)
    threading.Thread(target=server.serve_forever).start()
print("listening", flush=True)
