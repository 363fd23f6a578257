"""Debian's PostgreSQL. Over the network it wants a password, of a user who is no superuser."""

import json
import re
import secrets
import signal
import uuid

from harness import eventually
from parts import Part
from peers import Peers

DATA = "/tmp/db"
ACCESS = "local all all trust\nhost all airlock all scram-sha-256\nhost replication all all trust\n"


def literal(value):
    if value is None:
        return "NULL"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


class Postgres(Part):
    STOP = signal.SIGINT  # SIGTERM would wait for its clients

    def __init__(self, host, folder):
        super().__init__("postgres", host, folder)
        self.password, self.peers = secrets.token_hex(16), Peers()

    def install(self):
        self.run("initdb", "--no-sync", "--auth=trust", "--encoding=UTF8", DATA)
        self.peers.write(f"{DATA}/pg_hba.conf", ACCESS)
        self.start()
        self.as_superuser(f"CREATE ROLE airlock LOGIN PASSWORD '{self.password}'")

    def launch(self, *flags):
        argv = ["postgres", "-D", DATA, "-h", self.host.address, "-p", str(self.port), "-k", "/tmp"]
        argv += ["--max-connections=300", "--dynamic-shared-memory-type=mmap", *flags]
        with self.open_log() as log:
            self.process = self.peers.spawn(self.host.namespace, *argv, user="nobody", stderr=log)

    def is_ready(self):
        return "ready to accept" in self.log()

    def run(self, *argv):
        return self.peers.run(self.host.namespace, *argv, user="nobody")

    def client(self, program, database, *arguments, user="airlock"):
        target = f"host=/tmp port={self.port} user={user} dbname={database}"
        return self.run(program, "--dbname", target, *arguments)

    def as_superuser(self, statement):
        return self.client("psql", "postgres", "-XAtqc", statement, user="nobody")

    def fresh(self):
        name = f"airlock_{uuid.uuid4().hex[:12]}"
        self.as_superuser(f"CREATE DATABASE {name} OWNER airlock")
        return Database(self, name)

    def close(self):
        """Only a clean stop gives its shared memory back."""
        with self.peers:
            if not self.process and self.log(0):
                self.start()
            super().close()


class Standby(Postgres):
    """Replicates synchronously: the primary commits nothing that it lacks."""

    def __init__(self, primary, host, folder):
        super().__init__(host, folder)
        self.name, self.primary, self.password = "standby", primary, primary.password

    def install(self):
        primary = self.primary
        source = f"host={primary.host.address} port={primary.port} user=nobody"
        self.run("pg_basebackup", "-d", source, "-D", DATA, "-R", "--no-sync", "--checkpoint=fast")
        self.start()
        primary.restart("--synchronous-standby-names=*")
        state = "SELECT sync_state FROM pg_stat_replication"
        eventually(lambda: primary.as_superuser(state) == "sync", 60)

    def promote(self):
        self.run("pg_ctl", "promote", "-D", DATA)


class PgBouncer(Part):
    """In transaction mode, from the Debian release `suite`."""

    def __init__(self, server, host, folder, suite, pool_size):
        super().__init__("pgbouncer", host, folder)
        self.server, self.pool_size, self.peers = server, pool_size, Peers(f"pgbouncer-{suite}")

    def install(self):
        server = self.server
        secret = server.as_superuser("SELECT rolpassword FROM pg_authid WHERE rolname = 'airlock'")
        self.peers.write("/users", f'"airlock" "{secret}"\n')
        lines = [
            "[databases]",
            f"* = host={server.host.address} port={server.port}",
            "[pgbouncer]",
            f"listen_addr = {self.host.address}",
            f"listen_port = {self.port}",
            "auth_type = scram-sha-256",
            "auth_file = /users",
            "pool_mode = transaction",
            f"default_pool_size = {self.pool_size}",
            "max_client_conn = 8000",
            "log_connections = 0",
            "log_disconnections = 0",
        ]
        self.peers.write("/pgbouncer.ini", "\n".join(lines) + "\n")
        self.start()

    def launch(self):
        argv = ["pgbouncer", "/pgbouncer.ini"]
        with self.open_log() as log:
            self.process = self.peers.spawn(self.host.namespace, *argv, user="nobody", stderr=log)

    def is_ready(self):
        return "process up" in self.log()

    def url_of(self, database):
        credentials = f"airlock:{self.server.password}"
        return f"postgres://{credentials}@{self.host.address}:{self.port}/{database.name}"

    def close(self):
        """A signal would have it wait for its clients."""
        with self.peers:
            if self.process:
                self.kill()


class Database:
    def __init__(self, server, name):
        self.server, self.name = server, name
        self.url = (
            f"postgres://airlock:{server.password}@{server.host.address}:{server.port}/{name}"
        )

    def sql(self, statement, *values):
        """As SQLite's driver: each ? takes a value, and a SELECT returns tuples."""
        unused = iter(values)
        statement = re.sub(r"\?", lambda _: literal(next(unused)), statement)
        if statement.lstrip().upper().startswith("SELECT"):
            statement = f"SELECT row_to_json(found) FROM ({statement}) AS found"
        lines = self.server.client("psql", self.name, "-XAtqc", statement).splitlines()
        return [
            json.loads(line, object_pairs_hook=lambda row: tuple(value for _, value in row))
            for line in lines
        ]

    def dump(self):
        """Returns what `restore` takes."""
        file = f"/tmp/{uuid.uuid4().hex}.dump"
        self.server.client("pg_dump", self.name, "--format=custom", "--file", file)
        return file

    def restore(self, file):
        self.server.client("pg_restore", self.name, "--exit-on-error", file)
