"""Whole clusters, of real parts. The caller is root, in a network namespace of its own:

with Site(Lan()) as site, Cluster(site.start()) as cluster:
    cluster.start().api.create()
"""

import os
import secrets
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from buckets import S3
from databases import PgBouncer, Postgres
from durable import delete_all
from harness import Server, eventually
from lan import Loopback
from members import NOBODY, NODES, ApiServer, Node

from client import expect

LEASE = 6


def start_together(members, *flags):
    for member in members:
        member.launch(*flags)
    for member in members:
        member.await_ready()


class Site(ExitStack):
    """A network with PostgreSQL and S3 on it, which clusters share. It closes the network."""

    def __init__(self, lan, outside=None):
        super().__init__()
        self.lan, self.outside, self.parts = lan, outside, []
        self.callback(lan.close)
        # Under /var/tmp, because /tmp may forbid running programs.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.folder.chmod(0o755)

    def start(self):
        self.postgres = self._install(Postgres(self.lan.host(), self.folder / "postgres"))
        self.s3 = self._install(S3(self.lan.host(), self.folder / "s3"))
        return self

    def _install(self, service):
        self.parts.append(service)
        self.callback(service.close)
        service.install()
        return service

    def mend(self):
        self.lan.heal()
        for service in (self.postgres, self.s3):
            if not service.process:
                service.start()


class Cluster(ExitStack):
    """Has a fresh database and a fresh prefix in the bucket."""

    def __init__(self, site, lease=LEASE):
        super().__init__()
        self.site, self.lan, self.lease = site, site.lan, lease
        self.database, self.blobs = site.postgres.fresh(), site.s3.fresh()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=site.folder)))
        self.folder.chmod(0o755)
        self.servers, self.nodes, self.admin_key = [], [], f"e2b_{secrets.token_hex(32)}"
        self.write_key("admin.key", self.admin_key)
        self.write_key("master.key", secrets.token_hex(32))
        self.write_key("join.token", secrets.token_hex(32))
        if site.outside:
            self.write_key("roots.pem", site.outside.authority.root.read_text())

    def write_key(self, name, text):
        path = self.folder / name
        path.touch(0o600)
        path.write_text(f"{text}\n")
        os.chown(path, NOBODY, NOBODY)
        return path

    @property
    def master_key(self):
        return (self.folder / "master.key").read_text().strip()

    def member(self, kind, name):
        """One that is not started, and not counted among `servers` or `nodes`."""
        return self._adopt(kind(self, name, self.lan.host(routed=kind is Node)))

    def _adopt(self, made):
        self.site.parts.append(made)
        self.callback(self.site.parts.remove, made)
        self.callback(made.close)
        return made

    def install(self, service):
        """Starts a service that only this cluster uses."""
        self._adopt(service).install()
        return service

    def use_pgbouncer(self, suite, pool_size):
        """For the members that start from now on."""
        server, folder = self.database.server, self.folder / "pgbouncer"
        pooler = self.install(PgBouncer(server, self.lan.host(), folder, suite, pool_size))
        self.database.url = pooler.url_of(self.database)
        return pooler

    def add(self, servers=0, nodes=0, label=""):
        for _ in range(servers):
            self.servers.append(self.member(ApiServer, f"{label}api-{len(self.servers) + 1}"))
        for _ in range(nodes):
            self.nodes.append(self.member(Node, f"{label}node-{len(self.nodes) + 1}"))
        return self

    def start(self, *node_flags):
        """Starts whichever members do not run: by default two API servers and three nodes."""
        if not self.members:
            self.add(2, 3)
        start_together([server for server in self.servers if not server.process])
        start_together([node for node in self.nodes if not node.process], *node_flags)
        eventually(lambda: all(server.api.get(NODES).is_success for server in self.servers), 60)
        eventually(self._has_every_node, 60)
        return self

    def _has_every_node(self):
        heard = {name for name, item in self.listed().items() if item["state"] != "lost"}
        return heard >= {node.name for node in self.nodes}

    @property
    def members(self):
        return [*self.servers, *self.nodes]

    @property
    def api(self):
        """Of the first API server that runs."""
        return next(server.api for server in self.servers if server.process)

    def listed(self):
        return {item["name"]: item for item in expect(self.api.get(NODES), 200)["data"]}

    def node_of(self, box):
        node_id, listed = box.info()["node_id"], self.listed()
        [node] = [each for each in self.nodes if listed.get(each.name, {}).get("id") == node_id]
        return node

    def others(self, node):
        return [each for each in self.nodes if each is not node]

    def running(self, box):
        """The nodes on which it has a cell, as the host sees it."""
        return [node for node in self.nodes if node.runs(box)]

    @contextmanager
    def avoiding(self, *nodes):
        """Drains them meanwhile, so they should be empty."""
        for node in nodes:
            node.drain()
        yield
        for node in nodes:
            node.undrain()

    def only(self, node):
        return self.avoiding(*self.others(node))

    def create_on(self, node, **body):
        """The other nodes must be empty."""
        with self.only(node):
            box = self.api.create(**body)
        assert self.node_of(box) is node
        return box

    def set_lease(self, seconds):
        for member in reversed(self.members):
            member.stop()
        self.lease = seconds
        self.start()

    def mend(self):
        """Makes it as good as new, and fails if a member has died or a sanitizer has spoken."""
        dead = [each for each in self.members if each.process and each.process.poll() is not None]
        last_words = [f"{member.name} died:\n{member.log()}" for member in dead]
        for member in dead:
            member.process = None
        self.site.mend()
        self.start()
        delete_all(self.api)
        for member in self.members:
            if member.flags:
                member.stop()
        self.start()
        for node in self.nodes:
            if node.item()["state"] in ("draining", "cordoned"):
                node.undrain()
        assert not dead, "\n".join(last_words)
        for member in self.members:
            member.check_log()


class AsOneServer(Server):
    """An API server and a node on loopback, for tests that know only of one machine. The files
    and the process are the node's."""

    def __init__(self, outside):
        self.outside, self.stack, self.api = outside, ExitStack(), None

    def start(self):
        site = self.stack.enter_context(Site(Loopback(), self.outside)).start()
        # A node that is busy is not to be taken for lost.
        self.cluster = self.stack.enter_context(Cluster(site, lease=60)).add(1, 1).start()
        [front], [node] = self.cluster.servers, self.cluster.nodes
        self.url, self.port, self.token, self.api = front.url, front.port, front.token, front.api
        self.data, self.state = node.data, node.state
        self.process, self.log_file = node.process, node.log_file
        (front.folder / "url").write_text(f"{self.url}\n")
        (front.folder / "token").write_text(f"{self.token}\n")
        self.client_env = {"AIRLOCK_DATA_DIR": str(front.folder)}
        return self

    def sql(self, statement, *values):
        return self.cluster.database.sql(statement, *values)

    def log(self):
        return "".join(member.log() for member in self.cluster.members)

    def __exit__(self, *_):
        with self.stack:
            if self.api:
                self.cluster.mend()
