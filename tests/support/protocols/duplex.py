"""Talks in which both sides keep sending: WebSocket and gRPC."""

import base64
import hashlib
import queue
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
import websockets.sync.client
import websockets.sync.server
from http_ends import TIMEOUT, spawn

UPGRADE = {
    "connection": "Upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": base64.b64encode(b"sixteen byte key").decode(),
}


def switching(request):
    """The fields of a valid 101."""
    key = request["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
    return {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-accept": accept}


def open_websocket(client, origin):
    """Upgrades the client's connection, and returns the origin's end."""
    origin.hold()
    near = client.open("/socket", UPGRADE, "GET", end=True)
    far = origin.next_stream()
    far.begin(switching(far.head()), 101)
    assert near.head().status == 101
    return far.wire


@contextmanager
def websocket_echo(link, outside, name, secure=True):
    """Both ends are the websockets package's. Yields the client, and the requests received."""

    def echo(peer):
        requests.append(peer.request)
        for message in peer:
            peer.send(message)

    address, port, requests = outside.host(name), 443 if secure else 80, []
    with outside.entered():
        listener = socket.create_server((address, port))
    context = outside.authority.context(name) if secure else None
    with websockets.sync.server.serve(echo, sock=listener, ssl=context) as serving:
        spawn(serving.serve_forever)
        with websockets.sync.client.connect(
            f"{'wss' if secure else 'ws'}://{name}/socket",
            sock=link.connect(address, port),
            ssl=link.tls_context() if secure else None,
            open_timeout=TIMEOUT,
        ) as peer:
            yield peer, requests


def splice(one, other):
    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    with one, other:
        for thread in [spawn(copy, one, other), spawn(copy, other, one)]:
            thread.join()


@contextmanager
def grpc_echo(link, outside, name, folder):
    """Both ends are grpcio's. Yields a channel, and the metadata of the calls received. Its threads
    cannot be put in a namespace, so each end is spliced in through a Unix socket."""

    def echo(request, context):
        calls.append(dict(context.invocation_metadata()))
        return request

    def fail(request, context):
        context.set_trailing_metadata([("detail", echo(request, context).decode())])
        context.abort(grpc.StatusCode.NOT_FOUND, request.decode())

    def chat(requests, context):
        return (echo(request, context) for request in requests)

    def inward(connection):
        inner = socket.socket(socket.AF_UNIX)
        inner.connect(f"{folder}/origin")
        splice(connection, inner)

    methods = {
        "Once": grpc.unary_unary_rpc_method_handler(echo),
        "Fail": grpc.unary_unary_rpc_method_handler(fail),
        "Chat": grpc.stream_stream_rpc_method_handler(chat),
    }
    address, calls, pem = outside.host(name), [], outside.authority.issue(name).read_bytes()
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("Echo", methods)]
    )
    server.add_secure_port(f"unix:{folder}/origin", grpc.ssl_server_credentials([(pem, pem)]))
    server.start()
    outside.serve(address, 443, inward)
    trust = grpc.ssl_channel_credentials(link.root.encode())
    options = [("grpc.ssl_target_name_override", name), ("grpc.default_authority", name)]
    try:
        with socket.create_server(f"{folder}/guest", family=socket.AF_UNIX) as listener:
            spawn(lambda: splice(listener.accept()[0], link.connect(address, 443)))
            with grpc.secure_channel(f"unix:{folder}/guest", trust, options) as channel:
                yield channel, calls
    finally:
        server.stop(None).wait()


def grpc_chat(channel, messages):
    """Sends each message only once the one before it has been answered."""
    outgoing, answers = queue.Queue(), []
    call = channel.stream_stream("/Echo/Chat")(iter(outgoing.get, None), timeout=TIMEOUT)
    try:
        for message in messages:
            outgoing.put(message)
            answers.append(next(call))
    finally:
        outgoing.put(None)
    return [*answers, *call]
