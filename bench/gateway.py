"""The gateway beside HAProxy. Each takes TLS from a client one veth hop away, sets a secret header,
and passes the request over verified TLS, in the same version of HTTP, to nginx one hop further.
Each has the same rules for methods and paths, of which only the last admits a request."""

# The end-to-end tests' modules have no types.
# mypy: disable-error-code="import-not-found"

import os
import re
import secrets
import statistics
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from egress import Plugged, bearer_rule, store_secret
from harness import eventually, gateway_pid
from outside import Namespace, Outside
from peers import Peers

from bench.server import Server, server_of_build
from client import Api

ROUNDS = 21
WARM_UP = 1
SETTLE_SECONDS = 3
RECORD_BUDGET_MIB = 65536  # traffic gets an eighth, which all rounds fit in
HOST = "origin.bench.test"
HAPROXY_ADDRESS = "192.0.2.1"
SIZES = {"small": 100, "bulk": 64 << 20}
PATHS = [*(f"/v1/other-{number}" for number in range(99)), "/v1/files"]

NGINX = """
daemon off; pid /nginx.pid; user nobody nogroup;
events {{}}
http {{
    access_log off;
    keepalive_requests 1000000000;
    open_file_cache max=8;
    server {{
        listen {origin}:443 ssl http2;
        ssl_protocols TLSv1.3;
        ssl_certificate /origin.pem;
        ssl_certificate_key /origin.pem;
        root /www;
        if ($http_authorization != "Bearer {token}") {{ return 401; }}
    }}
}}
"""

HAPROXY = """
global
    maxconn 1024
defaults
    mode http
    timeout connect 10s
    timeout client 60s
    timeout server 60s
frontend front
    bind {address}:443 ssl crt /origin.pem alpn h2,http/1.1
    http-request set-header authorization "Bearer {token}"
    http-request deny unless {{ method GET }} {{ path_beg -f /paths }}
    use_backend http2 if {{ fc_http_major 2 }}
    default_backend http1
backend http1
    server origin {origin}:443 {tls} alpn http/1.1
backend http2
    server origin {origin}:443 {tls} alpn h2
"""


@dataclass
class Load:
    title: str
    file: str
    requests: int
    flags: str


LOADS = [
    Load("HTTP/1.1, 32 connections, req/s", "small", 6_000, "--h1 -c 32"),
    Load("HTTP/1.1, 1 connection, req/s", "small", 1_500, "--h1 -c 1"),
    Load("HTTP/2, 4 x 16 streams, req/s", "small", 8_000, "-c 4 -m 16"),
    Load("HTTP/1.1 download, MiB/s", "bulk", 2, "--h1 -c 1"),
]


@dataclass
class Client:
    namespace: Any
    address: str

    def h2load(self, file: str, requests: int, flags: str) -> str:
        command = ["h2load", "-n", str(requests), *flags.split(), f"--connect-to={self.address}"]
        with self.namespace.entered():
            return subprocess.check_output(
                [*command, f"https://{HOST}{PATHS[-1]}/{file}"], text=True, timeout=120
            )

    def rate(self, load: Load) -> float:
        output = self.h2load(load.file, load.requests, load.flags)
        protocol = "http/1.1" if "--h1" in load.flags else "h2"
        signs = [
            f"Application protocol: {protocol}\n",
            f" {load.requests} succeeded,",
            f"status codes: {load.requests} 2xx,",
            f"({load.requests * SIZES[load.file]}) data",
        ]
        finished = re.search(r"finished in ([\d.]+)(m?s)", output)
        if not finished or not all(sign in output for sign in signs):
            raise SystemExit(f"{load.title}: not every request succeeded:\n{output}")
        seconds = float(finished[1]) / (1000 if finished[2] == "ms" else 1)
        return load.requests * (SIZES["bulk"] / 2**20 if load.file == "bulk" else 1) / seconds


def start_origin(peers: Any, outside: Any, token: str) -> str:
    origin: str = outside.host(HOST)
    peers.write("/origin.pem", outside.authority.issue(HOST).read_text())
    peers.write("/nginx.conf", NGINX.format(origin=origin, token=token))
    for name, size in SIZES.items():
        peers.write(f"/www{PATHS[-1]}/{name}", "")
        peers.path(f"/www{PATHS[-1]}/{name}").write_bytes(os.urandom(size))
    peers.enter_context(peers.serving(outside, origin, 443, "nginx", "-c", "/nginx.conf"))
    if " 1 4xx," not in Client(outside, origin).h2load("small", 1, ""):
        raise SystemExit("the origin does not demand the secret")
    return origin


def start_haproxy(peers: Any, outside: Any, origin: str, token: str) -> Client:
    home, client = Namespace("/proc/thread-self/ns/net"), Namespace()
    home.ip(
        f"link add haproxy type veth peer name eth0 netns {client.path}",
        f"address add {HAPROXY_ADDRESS}/30 dev haproxy",
        "link set haproxy up",
    )
    client.ip("address add 192.0.2.2/30 dev eth0", "link set eth0 up")
    tls = f"ssl verify required ca-file /roots.pem sni str({HOST}) verifyhost {HOST}"
    config = HAPROXY.format(address=HAPROXY_ADDRESS, origin=origin, token=token, tls=tls)
    peers.write("/roots.pem", outside.authority.root.read_text())
    peers.write("/paths", "".join(f"{path}/\n" for path in PATHS))
    peers.write("/haproxy.cfg", config)
    peers.enter_context(peers.serving(home, HAPROXY_ADDRESS, 443, "haproxy", "-f", "/haproxy.cfg"))
    print(" ".join(peers.run(home, "haproxy", "-v").split()[:3]), end="; ")
    return Client(client, HAPROXY_ADDRESS)


def compare(first: Client, second: Client, titles: tuple[str, str]) -> None:
    print(f"medians of {ROUNDS} rounds\n{'':34}{titles[0]:>9}{titles[1]:>9}{'ratio':>8}")
    for load in LOADS:
        rounds = [(first.rate(load), second.rate(load)) for _ in range(WARM_UP + ROUNDS)]
        ours, theirs = map(statistics.median, zip(*rounds[WARM_UP:], strict=True))
        # Neighbouring runs meet the same noise, so the ratio is taken round by round.
        ratio = statistics.median(one / other for one, other in rounds[WARM_UP:])
        print(f"{load.title:34}{ours:9.0f}{theirs:9.0f}{ratio:7.2f}x", flush=True)


def check_audit(link: Any) -> None:
    sent = (WARM_UP + ROUNDS) * sum(load.requests for load in LOADS)

    def counted(kind: str) -> int:
        return sum(record["count"] for record in link.audit(kind=kind, decision="allow"))

    with suppress(AssertionError):
        eventually(lambda: min(counted("http"), counted("secret")) >= sent, 5)
    print(
        f"{sent} requests; audited: {counted('http')}, and {counted('secret')} uses of the secret"
    )
    if not sent == counted("http") == counted("secret"):
        raise SystemExit("the audit log does not add up")


def check_recording(server: Server, sandbox_id: str) -> None:
    sent = (WARM_UP + ROUNDS) * sum(load.requests * SIZES[load.file] for load in LOADS)
    (file,) = server.state_as_seen().glob(f"*/{sandbox_id}/**/traffic")
    if file.stat().st_size < sent:
        raise SystemExit("the recording lacks some of the traffic")


def private_kib(sandbox_id: str) -> int:
    rollup = Path(f"/proc/{gateway_pid(sandbox_id)}/smaps_rollup").read_text()
    return sum(map(int, re.findall(r"Private_(?:Clean|Dirty): +(\d+)", rollup)))


def admit(link: Any, token: str) -> None:
    rule = bearer_rule(HOST, store_secret(link.api, token, HOST))
    selectors = [{"domain": HOST, "methods": ["GET"], "paths": [path]} for path in PATHS]
    link.allow(*selectors, rules=[rule])


def api_of(server: Server) -> Any:
    return Api(f"http://127.0.0.1:{server.connection.port}", server.key, 60)


def compare_builds(gateway: Client, other: Server, token: str) -> None:
    link = Plugged(api_of(other))
    admit(link, token)
    compare(gateway, Client(link, *link.resolve(HOST)), ("this", "baseline"))


def run(baseline: Path | None, work: Path) -> None:
    outside, token = Outside(work), secrets.token_hex(20)
    with Peers() as peers, Server(work, *outside.flags) as server:
        origin = start_origin(peers, outside, token)
        haproxy = start_haproxy(peers, outside, origin, token)
        api = api_of(server)
        # Pages of libraries count as private until a second gateway maps them too.
        link, neighbour = Plugged(api), Plugged(api)
        recorded = Plugged(api, record=True, record_budget_mib=RECORD_BUDGET_MIB)
        for each in (link, neighbour, recorded):
            admit(each, token)
        fresh = private_kib(link.sandbox.id)
        # The same goes for the pages that only traffic brings in.
        Client(neighbour, *neighbour.resolve(HOST)).h2load("small", 1, "")

        gateway = Client(link, *link.resolve(HOST))
        compare(gateway, haproxy, ("gateway", "HAProxy"))
        check_audit(link)
        time.sleep(SETTLE_SECONDS)
        used = private_kib(link.sandbox.id)
        print(f"An idle gateway's private memory: {fresh} KiB fresh, {used} KiB after traffic")
        compare(Client(recorded, *recorded.resolve(HOST)), gateway, ("recorded", "plain"))
        check_recording(server, recorded.sandbox.id)
        if baseline:
            with server_of_build(baseline, work, *outside.flags) as other:
                compare_builds(gateway, other, token)
