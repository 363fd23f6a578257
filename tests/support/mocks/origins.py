"""Origins that record what reaches them, and ways to reach one through a gateway."""

import itertools
import queue
import socket
import ssl
from contextlib import suppress
from functools import cache, partial

from http_ends import TIMEOUT, Cut, Exchange, Http2, Wire

CLIENT_FIRST, SERVER_FIRST, GREETING = 5432, 2222, b"SSH-2.0-mock\r\n"
NAMELESS = b"\0\0\0\x08\x04\xd2\x16\x2f"  # how PostgreSQL's clients begin


def say_hello(stream):
    stream.finish()
    stream.respond(b"hello")


class Origin:
    """HTTP on 80 and 8080, and over TLS on 443, 853 and 8443, with a certificate for any name
    unless `context` is set. It echoes on CLIENT_FIRST (UDP too), and on SERVER_FIRST after a
    greeting. `raw` is all that it received, less the TLS."""

    numbers = itertools.count(1)

    def __init__(self, outside):
        self.outside, self.address = outside, outside.host()
        self.renew()
        services = {
            **dict.fromkeys((80, 8080), self._plain),
            **dict.fromkeys((443, 853, 8443), self._tls),
            CLIENT_FIRST: self._echo,
            SERVER_FIRST: partial(self._echo, greeting=GREETING),
        }
        for port, service in services.items():
            outside.serve(self.address, port, partial(self._accept, port, service))
        outside.serve_udp(self.address, CLIENT_FIRST, self._datagram)

    def renew(self):
        """Forgets everything, and takes a name that no test has used."""
        self.connections, self.server_names, self.requests, self.datagrams = [], [], [], []
        self.raw, self.waiting = bytearray(), queue.Queue()
        self.handler, self.context, self.alpn = say_hello, None, "http/1.1"
        self.name = self.alias(f"origin-{next(self.numbers)}.test")
        return self

    def alias(self, name):
        self.outside.resolver.point(name, self.address)
        return name

    @property
    def targets(self):
        return [request.target for request in self.requests]

    def answer(self, body=b"", fields=(), status=200):
        """Sets the reply to every request."""
        self.handler = lambda stream: (stream.finish(), stream.respond(body, fields, status))

    def hold(self):
        """From now on the test plays its part, on the streams that `next_stream` returns."""
        self.handler = self.waiting.put

    def next_stream(self):
        return self.waiting.get(timeout=TIMEOUT)

    def _accept(self, port, service, connection):
        self.connections.append(port)
        service(connection)

    def _datagram(self, data):
        self.datagrams.append(data)
        return data

    def _echo(self, connection, greeting=b""):
        wire = Wire(connection, record=self.raw)
        wire.send(greeting)
        for data in iter(wire.some, b""):
            wire.send(data)

    def _certify(self, connection, name, _):
        self.server_names.append(name)
        connection.context = self.context or context_for(
            self.outside.authority, name or self.address, self.alpn
        )

    def _plain(self, connection):
        is_h2 = connection.recv(3, socket.MSG_PEEK | socket.MSG_WAITALL) == b"PRI"
        (self._http2 if is_h2 else self._http1)(connection)

    def _tls(self, connection):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = self._certify
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(connection, server_side=True) as secured:
            (self._http2 if secured.selected_alpn_protocol() == "h2" else self._http1)(secured)

    def _http2(self, connection):
        Http2(connection, record=self.raw, on_request=self._request).reader.join()

    def _http1(self, connection):
        wire = Wire(connection, record=self.raw)
        while True:
            exchange = Exchange(wire)
            self._request(exchange)
            if not (exchange.sent.wait(4 * TIMEOUT) and exchange.received.wait(4 * TIMEOUT)):
                return

    def _request(self, stream):
        self.requests.append(stream.head())
        self.handler(stream)


@cache
def context_for(authority, name, alpn):
    return authority.context(name, alpn=(alpn, "http/1.1"))


@cache
def _origin_for(outside, role):
    return Origin(outside)


def fresh_origin(outside, role="origin"):
    """Addresses are few, so tests take turns with one for each role."""
    return _origin_for(outside, role).renew()


def connect(link, origin, how="https", name=None, port=None, context=None):
    """A client of `origin`'s address. `how` is http, https, h2 or h2c."""
    name, secure = name or origin.name, how in ("https", "h2")
    connection = link.connect(origin.address, port or (443 if secure else 80))
    if secure:
        alpn = "h2" if how == "h2" else "http/1.1"
        context = context or link.tls_context([alpn])
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = context.wrap_socket(connection, server_hostname=name)
        assert how != "h2" or connection.selected_alpn_protocol() == "h2"
    return (Http2 if how.startswith("h2") else Wire)(connection, f"{name}:{port}" if port else name)


def fetch(link, origin, how="https", target="/", fields=(), method="GET", **options):
    with connect(link, origin, how, **options) as client:
        return client.get(target, fields, method)


def trusting(outside):
    """A client's context under which only a connection that is relayed unopened succeeds."""
    return ssl.create_default_context(cafile=outside.authority.root)


def status_or_cut(stream):
    try:
        return stream.finish().status
    except Cut:
        return "cut"


def talk(link, origin, port=CLIENT_FIRST, data=NAMELESS):
    """The first bytes that come back: none if the flow is closed."""
    with suppress(ConnectionError), Wire(link.connect(origin.address, port)) as wire:
        wire.send(data)
        return wire.some()
    return b""


def echoes(wire):
    wire.send(NAMELESS)
    return wire.some() == NAMELESS


def curl(box, origin):
    """The status that a real guest gets: "000" if there is none."""
    return box.run(f"curl -so /dev/null -w %{{http_code}} https://{origin.name}/").stdout.decode()


def received(origin, header="authorization"):
    return [request[header] for request in origin.requests]
