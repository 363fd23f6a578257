"""Debian's PostgreSQL. Over the network it wants a password, of a user who is no superuser."""

import json
import re
import secrets
import signal
import uuid

from parts import Part
from peers import Peers

DATA = "/tmp/db"
ACCESS = "local all all trust\nhost all airlock all scram-sha-256\n"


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
        return "ready to accept connections" in self.log()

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
