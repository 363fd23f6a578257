"""TLS ClientHellos, built byte by byte."""

import os

from origins import talk


def sized(width, data):
    return len(data).to_bytes(width) + data


def client_hello(*names, extensions=()):
    """For TLS 1.2, where the certificate comes back in the clear."""
    listed = b"".join(b"\0" + sized(2, name.encode("latin-1")) for name in names)
    extensions = [
        *extensions,
        (10, sized(2, bytes.fromhex("001d 0017"))),
        (13, sized(2, bytes.fromhex("0403 0804 0401"))),
        *([(0, sized(2, listed))] if names else []),
    ]
    body = b"\3\3" + os.urandom(32) + b"\0" + sized(2, bytes.fromhex("c02b c02f")) + b"\1\0"
    body += sized(2, b"".join(kind.to_bytes(2) + sized(2, data) for kind, data in extensions))
    return records(b"\1" + sized(3, body))


def records(handshake, size=1 << 14):
    pieces = (handshake[at : at + size] for at in range(0, len(handshake), size))
    return b"".join(b"\x16\3\1" + sized(2, piece) for piece in pieces)


def is_served(link, origin, hello, port=443):
    """Whether a ServerHello comes back, rather than an alert or nothing."""
    return talk(link, origin, port, hello).startswith(b"\x16")
