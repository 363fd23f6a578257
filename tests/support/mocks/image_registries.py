"""Debian's docker-registry behind each kind of login, and a front for it that misbehaves."""

import base64
import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from harness import tool, unique_name

LOGIN = "ann:sesame"
BASIC = f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
HTPASSWD = "ann:$2b$04$EejtIVis7DKTLswUoG1hPOChhZUFPeg4PhVBjHQOhJB4j9g79AObO\n"


def serve_https(outside, answer):
    """Calls `answer(handler)` for each GET. Returns the server's name."""
    name = f"{unique_name()}.test"
    context = outside.authority.context(name)
    handler = type("Handler", (BaseHTTPRequestHandler,), {"do_GET": answer, "log_message": print})
    outside.serve(
        outside.host(name),
        443,
        lambda plain: handler(context.wrap_socket(plain, server_side=True), ("", 0), None),
    )
    return name


def reply(handler, status, body=b"", cut=None, **fields):
    handler.send_response(status)
    for name, value in {"Content-Length": len(body), **fields}.items():
        handler.send_header(name, value)
    handler.end_headers()
    handler.wfile.write(body[:cut])


def blob_for(layout, handler):
    wanted = handler.path.rpartition("/")[2]
    return layout.path({"digest": wanted} if ":" in wanted else layout.manifests[0]).read_bytes()


def token_server(outside):
    """Grants whatever is asked to LOGIN. Returns the registry's settings for it."""
    pem = outside.authority.issue("tokens.test").read_bytes()
    key = serialization.load_pem_private_key(pem, None)
    der = x509.load_pem_x509_certificate(pem).public_bytes(serialization.Encoding.DER)

    def encode(part):
        raw = part if isinstance(part, bytes) else json.dumps(part).encode()
        return base64.urlsafe_b64encode(raw).rstrip(b"=")

    def answer(handler):
        if handler.headers["Authorization"] != BASIC:
            return reply(handler, 401)
        query = parse_qs(urlsplit(handler.path).query)
        scopes = [scope.split(":") for scope in query.get("scope", [])]
        access = [
            {"type": kind, "name": name, "actions": what.split(",")} for kind, name, what in scopes
        ]
        claims = {
            "iss": "tests",
            "aud": query["service"][0],
            "exp": int(time.time()) + 999,
            "access": access,
        }
        signed = (
            encode({"alg": "ES256", "x5c": [base64.b64encode(der).decode()]})
            + b"."
            + encode(claims)
        )
        r, s = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
        token = signed + b"." + encode(r.to_bytes(32) + s.to_bytes(32))
        return reply(handler, 200, json.dumps({"token": token.decode()}).encode())

    realm = f"https://{serve_https(outside, answer)}/token"
    return {
        "token": {
            "realm": realm,
            "service": "a registry",
            "issuer": "tests",
            "rootcertbundle": "/root.pem",
        }
    }


@contextmanager
def registry(peers, outside, auth=None, address=None):
    """All of them serve one store. With an address, it speaks plain HTTP there. Yields its host."""
    name = f"{unique_name()}.test"
    http = {"addr": f"{address}:5000"}
    if not address:
        pem = f"/{name}.pem"
        peers.write(pem, outside.authority.issue(name).read_text())
        http = {"addr": f"{outside.host(name)}:443", "tls": {"certificate": pem, "key": pem}}
    peers.write("/root.pem", outside.authority.root.read_text())
    peers.write("/htpasswd", HTPASSWD)
    config = {
        "version": "0.1",
        "log": {"level": "error"},
        "http": http,
        "storage": {"filesystem": {"rootdirectory": "/store"}},
    }
    if auth:
        config["auth"] = (
            token_server(outside)
            if auth == "token"
            else {"htpasswd": {"realm": "r", "path": "/htpasswd"}}
        )
    peers.write(f"/{name}.json", json.dumps(config))
    host, port = http["addr"].split(":")
    with peers.serving(outside, host, int(port), "docker-registry", "serve", f"/{name}.json"):
        yield http["addr"] if address else name


def push(source, target, *flags):
    tool(
        "skopeo",
        "copy",
        "--insecure-policy",
        "--all",
        "--dest-tls-verify=false",
        *flags,
        source,
        f"docker://{target}",
        env={"PATH": "/usr/bin"},
    )
