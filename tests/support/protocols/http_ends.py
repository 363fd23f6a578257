"""Both ends of both versions of HTTP. They look alike, so that one test can run over every
pairing, and send whatever they are told to."""

import itertools
import select
import socket
import ssl
import threading
from collections import deque
from contextlib import contextmanager, suppress

import h2.config
import h2.connection
import h2.events
import h2.exceptions
from harness import PATIENCE

TIMEOUT = 15 * PATIENCE


class Cut(Exception):
    """The connection or stream ended before what was expected."""


def pairs(fields):
    return list(fields.items() if isinstance(fields, dict) else fields)


def frame(payload, opcode=1, final=True, masked=False):
    assert len(payload) < 126
    key = bytes(4 * masked)
    return bytes([final << 7 | opcode, masked << 7 | len(payload)]) + key + payload


def spawn(function, *arguments):
    def run():
        with suppress(Cut, OSError):
            function(*arguments)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


class Message:
    """As received. The first line of HTTP/1 becomes pseudo-fields, like those of HTTP/2."""

    def __init__(self, fields, version):
        self.fields, self.version = fields, version
        self.body, self.trailers, self.complete = bytearray(), [], False
        self.status, self.target = int(self[":status"] or 0), self[":path"]
        self.host = self[":authority"] or self["host"]

    def all(self, name):
        return [value for key, value in self.fields if key == name]

    def __getitem__(self, name):
        return next(iter(self.all(name)), None)

    def __repr__(self):
        return f"{self.fields} {bytes(self.body[:300])} {self.trailers}"


class Stream:
    """One end of a request and its reply."""

    message, taken = None, 0

    def head(self):
        while not self.message or self.message.status in (100, 102, 103):
            self.message = self.next_head()
        return self.message

    def take(self, size):
        """The next bytes of the body, as soon as they are here."""
        while len(self.head().body) < self.taken + size:
            if self.message.complete:
                raise Cut(self.message)
            self.read()
        self.taken += size
        return bytes(self.message.body[self.taken - size : self.taken])

    def finish(self):
        while not self.head().complete:
            self.read()
        return self.message

    def begin(self, fields=(), status=200, end=False):
        self.send_head([(":status", str(status)), *pairs(fields)], end)

    def respond(self, body=b"", fields=(), status=200):
        self.begin([*pairs(fields), ("content-length", str(len(body)))], status)
        self.write(body)
        self.end()


class Connection:
    def __init__(self, connection, host=None, record=None):
        self.socket, self.host = connection, host
        self.raw = bytearray() if record is None else record
        self.scheme = "https" if isinstance(connection, ssl.SSLSocket) else "http"
        connection.settimeout(TIMEOUT)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def open(self, target="/", fields=(), method="POST", host=None, end=False):
        first = {":method": method, ":scheme": self.scheme, ":authority": host or self.host}
        return self.start([*first.items(), (":path", target), *pairs(fields)], end)

    def get(self, target="/", fields=(), method="GET", host=None):
        return self.open(target, fields, method, host, end=True).finish()

    def post(self, target, body, fields=()):
        stream = self.open(target, [*pairs(fields), ("content-length", str(len(body)))])
        stream.write(body)
        stream.end()
        return stream.finish()

    def close(self):
        with suppress(OSError, ValueError):
            self.socket.setblocking(False)
            if isinstance(self.socket, ssl.SSLSocket):
                self.socket.unwrap()
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        self.socket.close()


class Wire(Connection):
    """A connection that carries HTTP/1, WebSocket frames or plain bytes."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.unread = bytearray()

    def send(self, data):
        """A peer that has hung up shows in what is read next."""
        with suppress(ConnectionError, ssl.SSLError):
            self.socket.sendall(data.encode("latin-1") if isinstance(data, str) else data)

    def fill(self):
        data = b""
        with suppress(ConnectionError, ssl.SSLError):
            data = self.socket.recv(1 << 16)
        self.raw += data
        self.unread += data
        return bool(data)

    def some(self, most=1 << 16):
        """Empty once it is closed."""
        return self.take(min(most, len(self.unread))) if self.unread or self.fill() else b""

    def take(self, size):
        while len(self.unread) < size:
            if not self.fill():
                raise Cut(self.unread)
        data, self.unread[:size] = bytes(self.unread[:size]), b""
        return data

    def line(self):
        while b"\r\n" not in self.unread:
            if not self.fill():
                raise Cut(self.unread)
        return self.take(self.unread.index(b"\r\n") + 2)[:-2].decode("latin-1")

    def fields(self):
        lines = (line.partition(":") for line in iter(self.line, ""))
        return [(name.lower(), value.strip()) for name, _, value in lines]

    def rest(self):
        return b"".join(iter(self.some, b""))

    def start(self, fields, end):
        exchange = Exchange(self)
        exchange.send_head(fields, end)
        return exchange

    def reply(self):
        return Exchange(self).finish()

    def ask(self, request):
        self.send(request)
        return self.reply()

    def send_frame(self, payload, opcode=1, final=True):
        self.send(frame(payload, opcode, final, masked=bool(self.host)))

    def take_frame(self):
        """Its first byte and its payload."""
        first, second = self.take(2)
        size = second & 127
        size = int.from_bytes(self.take({126: 2, 127: 8}[size])) if size > 125 else size
        key = self.take(4) if second & 128 else bytes(4)
        return first, bytes(a ^ b for a, b in zip(self.take(size), itertools.cycle(key)))

    def take_message(self):
        first, whole = 0, b""
        while first not in (0x80, 0x81, 0x82):
            first, payload = self.take_frame()
            whole += b"" if first & 8 else payload
        return whole


class Exchange(Stream):
    def __init__(self, wire):
        self.wire, self.method, self.chunked, self.pieces = wire, None, False, self._pieces()
        self.sent, self.received = threading.Event(), threading.Event()

    def send_head(self, fields, end):
        named = dict(fields)
        if ":status" in named:
            lines = [f"HTTP/1.1 {named[':status']} Mock"]
        else:
            self.method = named[":method"]
            lines = [f"{self.method} {named[':path']} HTTP/1.1", f"Host: {named[':authority']}"]
        lines += [f"{name}: {value}" for name, value in fields if name[0] != ":"]
        self.chunked = not end and "content-length" not in named
        if self.chunked and not named.get(":status", "").startswith("1"):
            lines.append("Transfer-Encoding: chunked")
        self.wire.send("\r\n".join([*lines, "", ""]))
        if end:
            self.sent.set()

    def write(self, data):
        if data:
            self.wire.send(b"%x\r\n%b\r\n" % (len(data), data) if self.chunked else data)

    def end(self, trailers=()):
        if self.chunked:
            self.wire.send("0\r\n" + "".join(f"{k}: {v}\r\n" for k, v in pairs(trailers)) + "\r\n")
        self.sent.set()

    def abort(self):
        self.wire.close()
        self.sent.set()
        self.received.set()

    def next_head(self):
        first, second, *_ = self.wire.line().split(" ")
        start = {":status": second} if "/" in first else {":method": first, ":path": second}
        return Message([*start.items(), *self.wire.fields()], "http/1.1")

    def read(self):
        piece = next(self.pieces, b"")
        self.message.body += piece
        if not piece:
            self.message.complete = True
            self.received.set()

    def _pieces(self):
        message = self.message
        if self.method == "HEAD" or message.status in (101, 204, 304):
            return
        if message["transfer-encoding"]:
            while size := int(self.wire.line(), 16):
                yield from self._counted(size)
                assert self.wire.line() == ""
            message.trailers = self.wire.fields()
        elif message["content-length"] or not message.status:
            yield from self._counted(int(message["content-length"] or 0))
        else:
            yield from iter(self.wire.some, b"")

    def _counted(self, size):
        while size:
            if not (piece := self.wire.some(size)):
                raise Cut(self.message)
            size -= len(piece)
            yield piece


class Http2(Connection):
    """Checks nothing that it sends. A stream's window opens only as its body is read."""

    def __init__(self, *arguments, on_request=None, **options):
        super().__init__(*arguments, **options)
        config = h2.config.H2Configuration(
            client_side=not on_request,
            header_encoding="latin-1",
            validate_outbound_headers=False,
            normalize_outbound_headers=False,
        )
        self.h2, self.on_request = h2.connection.H2Connection(config), on_request
        self.changed, self.streams, self.closed = threading.Condition(), {}, False
        with self.sending():
            self.h2.initiate_connection()
            self.h2.increment_flow_control_window(1 << 30)
        self.reader = spawn(self._read)

    @contextmanager
    def sending(self):
        """A stream or connection that has ended shows in what is read next."""
        with self.changed:
            with suppress(h2.exceptions.StreamClosedError):
                yield self.h2
            with suppress(ConnectionError, ssl.SSLError):
                self.socket.sendall(self.h2.data_to_send())

    def _read(self):
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        try:
            while poller.poll() and self._receive():
                pass
        finally:
            with self.changed:
                self.closed = True
                self.changed.notify_all()

    def _receive(self):
        # A TLS socket is not for two threads at once, so this must not block with the lock held.
        with self.sending():
            self.socket.setblocking(False)
            try:
                data = self.socket.recv(1 << 16)
            except (BlockingIOError, ssl.SSLWantReadError):
                return True
            finally:
                self.socket.settimeout(TIMEOUT)
            self.raw += data
            for event in self.h2.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    self.streams[event.stream_id] = Http2Stream(self, event.stream_id)
                    spawn(self.on_request, self.streams[event.stream_id])
                if stream := self.streams.get(getattr(event, "stream_id", 0)):
                    stream.note(event)
            self.changed.notify_all()
        return bool(data)

    def start(self, fields, end):
        with self.changed:
            number = self.h2.get_next_available_stream_id()
            self.streams[number] = Http2Stream(self, number)
            self.streams[number].send_head(fields, end)
        return self.streams[number]

    def close(self):
        with self.changed:
            super().close()
        self.reader.join()


class Http2Stream(Stream):
    def __init__(self, connection, number):
        self.connection, self.number = connection, number
        self.heads, self.data, self.trailers = deque(), deque(), []
        self.ended = self.reset = False

    def note(self, event):
        if isinstance(event, h2.events.TrailersReceived):
            self.trailers = list(event.headers)
        elif isinstance(event, h2.events.DataReceived):
            self.data.append(event)
        elif hasattr(event, "headers"):
            self.heads.append(Message(list(event.headers), "h2"))
        self.ended |= isinstance(event, h2.events.StreamEnded)
        self.reset |= isinstance(event, h2.events.StreamReset)

    def _wait(self, ready):
        def over():
            return self.reset or self.connection.closed

        assert self.connection.changed.wait_for(lambda: ready() or over(), TIMEOUT), "timed out"
        return ready()

    def send_head(self, fields, end):
        with self.connection.sending() as peer:
            peer.send_headers(
                self.number,
                [each if each[0].islower() else (each[0].lower(), each[1]) for each in fields],
                end_stream=end,
            )

    def write(self, data):
        def room():
            return 0 if self.reset else self.connection.h2.local_flow_control_window(self.number)

        while data:
            with self.connection.sending() as peer:
                if not (size := min(self._wait(room), peer.max_outbound_frame_size)):
                    return
                piece, data = data[:size], data[size:]
                peer.send_data(self.number, piece)

    def end(self, trailers=()):
        with self.connection.sending() as peer:
            if trailers and not self.reset:
                peer.send_headers(self.number, pairs(trailers), end_stream=True)
            elif not self.reset:
                peer.end_stream(self.number)

    def abort(self):
        with self.connection.sending() as peer:
            peer.reset_stream(self.number, 2)

    def next_head(self):
        with self.connection.changed:
            if not self._wait(lambda: self.heads):
                raise Cut
            return self.heads.popleft()

    def read(self):
        with self.connection.sending() as peer:
            if not self._wait(lambda: self.data or self.ended):
                raise Cut(self.message)
            if not self.data:
                self.message.trailers, self.message.complete = self.trailers, True
                return
            event = self.data.popleft()
            self.message.body += event.data
            if event.flow_controlled_length and not (self.ended or self.reset):
                peer.increment_flow_control_window(event.flow_controlled_length, self.number)
