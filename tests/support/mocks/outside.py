"""The world beyond a gateway, as mocks: a network namespace with no route out, a resolver, and a
certificate authority. Also a way to stand on the guest's end of a sandbox's link."""

import ctypes
import datetime
import ipaddress
import itertools
import os
import signal
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager

import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from harness import CLONE_NEWNET, PATIENCE, eventually, gateway_pid, vmm_pid

ROUTER = "169.254.0.22"
HOST_ADDRESS = "203.0.113.1"
RESOLVER = "203.0.113.53"
ELIGIBLE = "10.99.0.0/16"


class Namespace:
    """A network namespace, kept alive by a descriptor."""

    def __init__(self, path=None):
        if path:
            self.fd = os.open(path, os.O_RDONLY)
        else:
            with self._returning():
                assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
                self.fd = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            self.ip("link set lo up")
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"

    @contextmanager
    def _returning(self):
        with open("/proc/thread-self/ns/net") as home:
            try:
                yield
            finally:
                assert ctypes.CDLL(None).setns(home.fileno(), CLONE_NEWNET) == 0

    @contextmanager
    def entered(self):
        """Sockets, threads and processes that are made meanwhile stay in it."""
        with self._returning():
            assert ctypes.CDLL(None).setns(self.fd, CLONE_NEWNET) == 0
            yield

    def ip(self, *commands):
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def close(self):
        os.close(self.fd)


class Authority:
    def __init__(self, folder, name):
        self.folder, self.key = folder, ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        self.root = folder / f"{name}.pem"
        self.root.write_bytes(self._sign(self.name, self.key, x509.BasicConstraints(True, None)))

    def _sign(self, subject, key, extension, days=1):
        ends = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=days)
        builder = x509.CertificateBuilder(
            self.name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            ends - datetime.timedelta(days=2),
            ends,
        )
        signed = builder.add_extension(extension, True).sign(self.key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)

    def issue(self, *names, days=1):
        """The path of a file with a certificate and its key. Negative days make an expired one."""
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = x509.SubjectAlternativeName(
            x509.IPAddress(ipaddress.ip_address(name)) if name[-1].isdigit() else x509.DNSName(name)
            for name in names
        )
        path = self.folder / f"{x509.random_serial_number()}.pem"
        path.write_bytes(
            self._sign(x509.Name([]), key, alternatives, days)
            + key.private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
        )
        return path

    def context(self, *names, alpn=("http/1.1",), days=1):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(*names, days=days))
        context.set_alpn_protocols(alpn)
        return context


class Resolver:
    """`records` maps a name to its answer, as (owner, type, value). Nothing may be cached."""

    def __init__(self, outside, address):
        self.records, self.asked = {}, []
        outside.serve_udp(address, 53, lambda query: self.answer(query, 512))
        outside.serve(address, 53, self.over_tcp)

    def point(self, name, *addresses):
        self.records[name] = [(name, "A", address) for address in addresses]

    def answer(self, wire, limit):
        query = dns.message.from_wire(wire)
        question = query.question[0]
        name = question.name.to_text(omit_final_dot=True).lower()
        self.asked.append((name, dns.rdatatype.to_text(question.rdtype)))
        reply = dns.message.make_response(query, recursion_available=True)
        if name not in self.records:
            reply.set_rcode(dns.rcode.NXDOMAIN)
        for owner, kind, value in self.records.get(name, []):
            reply.answer.append(dns.rrset.from_text(f"{owner}.", 0, "IN", kind, value))
        if len(reply.to_wire(max_size=65535)) > limit:
            reply.answer, reply.flags = [], reply.flags | dns.flags.TC
        return reply.to_wire(max_size=65535)

    def over_tcp(self, connection):
        size = int.from_bytes(connection.recv(2, socket.MSG_WAITALL))
        reply = self.answer(connection.recv(size, socket.MSG_WAITALL), 65535)
        connection.sendall(len(reply).to_bytes(2) + reply)


class Outside(Namespace):
    """Every address is a local one in here, and the caller's only route leads here. So whatever a
    gateway dials, a closed address too, it can reach nothing but a mock."""

    def __init__(self, folder):
        super().__init__()
        home = Namespace("/proc/thread-self/ns/net")
        home.ip(
            f"link add outside type veth peer name inside netns {self.path}",
            f"address add {HOST_ADDRESS}/30 dev outside",
            "link set outside up",
            "route add default via 203.0.113.2",
        )
        home.close()
        self.ip(
            "address add 203.0.113.2/30 dev inside",
            "link set inside up",
            "route add local 0.0.0.0/0 dev lo table main",
        )
        self._addresses = (f"198.51.100.{n}" for n in itertools.count(1))
        self.authority = Authority(folder, "origins")
        self.resolver = Resolver(self, RESOLVER)
        self.flags = (
            *("--dns", RESOLVER, "--upstream-ca", self.authority.root),
            *("--allow-private", ELIGIBLE),
        )

    def host(self, *names):
        """A fresh public address, which these names resolve to."""
        address = next(self._addresses)
        for name in names:
            self.resolver.point(name, address)
        return address

    def _run(self, kind, address, port, handler):
        class Server(socketserver.ThreadingMixIn, kind):
            daemon_threads = allow_reuse_address = True
            request_queue_size = 2048
            max_packet_size = 65535

            def finish_request(self, request, peer):
                handler(request, peer)

            def handle_error(self, request, peer):
                """Cut connections are what many tests are about."""

        with self.entered():
            server = Server((address, port), None)
            threading.Thread(target=server.serve_forever, args=(3600,), daemon=True).start()

    def serve(self, address, port, handle):
        """Calls `handle(connection)` on a thread for each connection, until the tests end."""
        self._run(socketserver.TCPServer, address, port, lambda connection, _: handle(connection))

    def serve_udp(self, address, port, answer):
        def handle(request, peer):
            request[1].sendto(answer(request[0]), peer)

        self._run(socketserver.UDPServer, address, port, handle)


class Link(Namespace):
    """Takes the guest's place: its end of the link moves to a namespace on the host, where clients
    run at full speed. The sandbox stays paused, behind its real firewall and gateway."""

    def __init__(self, sandbox_id):
        super().__init__()
        cell = Namespace(f"/proc/{vmm_pid(sandbox_id)}/ns/net")
        cell.ip(
            "link set tap0 down",
            "address flush dev tap0",
            "link set tap0 name unplugged",
            f"link add tap0 type veth peer name eth0 netns {self.path}",
            f"address add {ROUTER}/30 dev tap0",
            "link set tap0 up",
        )
        cell.close()
        self.ip(
            "address add 169.254.0.21/30 dev eth0",
            "link set eth0 up",
            f"route add default via {ROUTER}",
        )
        restart_gateway(sandbox_id)  # which puts the firewall on the new device

    def connect(self, address, port, kind=socket.SOCK_STREAM, timeout=15):
        with self.entered():
            connection = socket.socket(socket.AF_INET, kind)
        connection.settimeout(timeout * PATIENCE)
        connection.connect((address, port))
        return connection


def restart_gateway(sandbox_id):
    old = gateway_pid(sandbox_id)
    os.kill(old, signal.SIGKILL)
    eventually(lambda: gateway_pid(sandbox_id) not in (None, old))
