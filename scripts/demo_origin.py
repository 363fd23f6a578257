"""The demo's internet, on loopback: demo_origin.py CERTIFICATE KEY

A resolver answers every name with 127.0.0.1, and an HTTPS origin echoes and logs the Authorization
header. The first line of output has their ports."""

import socketserver
import ssl
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOOPBACK = "127.0.0.1"


class Resolver(socketserver.DatagramRequestHandler):
    def handle(self) -> None:
        query = self.rfile.read()
        question = query[12 : query.index(0, 12) + 5]
        answers = []
        if question.endswith(b"\0\1\0\1"):  # type A, class IN
            answers = [struct.pack("!HHHIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1)]
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(answers), 0, 0)
        self.wfile.write(b"".join([header, question, *answers]))


class Origin(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        authorization = self.headers["Authorization"]
        print(f"the origin received: {authorization}", file=sys.stderr, flush=True)
        body = f"you sent: {authorization}\n".encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1], sys.argv[2])
    resolver = socketserver.UDPServer((LOOPBACK, 0), Resolver)
    origin = ThreadingHTTPServer((LOOPBACK, 0), Origin)
    origin.socket = context.wrap_socket(origin.socket, server_side=True)
    print(resolver.server_address[1], origin.server_address[1], flush=True)
    threading.Thread(target=resolver.serve_forever, daemon=True).start()
    origin.serve_forever()


main()
