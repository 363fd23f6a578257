"""The network between a cluster's machines, each of which is a network namespace."""

import itertools
import subprocess
from pathlib import Path

from outside import HOST_ADDRESS, Namespace

SUBNET, ROUTER = "10.77.0.0/24", "10.77.0.1"
NOBODYS_MAC = "02:00:00:00:00:00"


def own_namespace():
    """Refuses one that has a device of the machine's, which the network's changes would touch."""
    links = subprocess.run(["ip", "-o", "link", "show", "up"], check=True, capture_output=True)
    names = {line.split(b": ")[1].partition(b"@")[0] for line in links.stdout.splitlines()}
    assert names <= {b"lo", b"outside"}, f"not in a network namespace of our own: {names}"
    return Namespace("/proc/thread-self/ns/net")


class Host:
    def __init__(self, namespace, address, wildcard="0.0.0.0"):
        self.namespace, self.address, self.wildcard = namespace, address, wildcard
        self.ports = itertools.count(21000)


class Loopback:
    """No network at all: every part is on the caller's loopback."""

    def __init__(self):
        self.only = Host(Namespace("/proc/thread-self/ns/net"), "127.0.0.1", "127.0.0.1")

    def host(self, routed=False):
        return self.only

    def heal(self):
        """Nothing can have been cut."""

    def close(self):
        self.only.namespace.close()


class Lan:
    """A bridge in the caller's namespace, whose only route leads to the mock outside, if any."""

    def __init__(self, outside=None):
        self.home, self.hosts, self.cuts = own_namespace(), [], set()
        # Without an address of its own, a bridge takes another with each new port.
        self.home.ip(
            "link add lan address 02:00:00:00:00:01 type bridge",
            f"address add {ROUTER}/24 dev lan",
            "link set lan up",
        )
        if outside:
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
            outside.ip(f"route add {SUBNET} via {HOST_ADDRESS}")

    def host(self, routed=False):
        """Only a routed one reaches the mock outside."""
        number = len(self.hosts) + 2
        host = Host(Namespace(), f"10.77.0.{number}")
        self.hosts.append(host)
        self.home.ip(
            f"link add port{number} type veth peer name eth0 netns {host.namespace.path}",
            f"link set port{number} master lan up",
        )
        host.namespace.ip(
            f"address add {host.address}/24 dev eth0",
            "link set eth0 up",
            *([f"route add default via {ROUTER}"] if routed else []),
        )
        return host

    def cut(self, host, *others):
        """Their packets go to a hardware address that nobody has, so neither end is told."""
        for other in others:
            for near, far in [(host, other), (other, host)]:
                near.namespace.ip(
                    f"neighbour replace {far.address} lladdr {NOBODYS_MAC} dev eth0 nud permanent"
                )
                self.cuts.add((near, far))

    def isolate(self, host):
        """From every other host. The caller and the mock outside still reach it."""
        self.cut(host, *(other for other in self.hosts if other is not host))

    def heal(self):
        while self.cuts:
            near, far = self.cuts.pop()
            near.namespace.ip(f"neighbour delete {far.address} dev eth0")

    def close(self):
        self.home.ip("link delete lan")
        for namespace in (self.home, *(host.namespace for host in self.hosts)):
            namespace.close()
