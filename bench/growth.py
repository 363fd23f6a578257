"""Times calls on an empty server, and on one with many records and open streams."""

import resource
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from bench.create import time_hit
from bench.server import Server
from bench.timing import measure, report, timed

RECORDS = 10_000
STREAMS = 2_000
STREAMS_EACH = 250
ROUNDS = 40


def time_calls(server: Server, sandbox: str) -> dict[str, list[float]]:
    def time_get(path: str) -> float:
        return timed(lambda: server.call("GET", path))

    reads = {
        "get": lambda: time_get(f"/v1/sandboxes/{sandbox}"),
        "list": lambda: time_get("/v1/sandboxes?limit=1"),
    }
    server.await_full_pool()
    return {**measure(reads, 10 * ROUNDS), **measure({"create": lambda: time_hit(server)}, ROUNDS)}


def copy_records(server: Server, sandbox: str) -> None:
    """Of a stopped sandbox, with its operations. Real ones would take a quarter of an hour."""
    with closing(sqlite3.connect(server.state / "airlock.db")) as db, db:
        for table, key in [
            ("sandboxes", "id"),
            ("expiry", "sandbox_id"),
            ("operations", "sandbox_id"),
        ]:
            found = db.execute(f"SELECT * FROM {table} WHERE {key} = ?", (sandbox,))
            names, rows = [column[0] for column in found.description], found.fetchall()
            for number in range(RECORDS):
                for row in rows:
                    own = {"id": f"op_{uuid.uuid4()}", key: f"sbx_{uuid.UUID(int=number)}"}
                    own |= {"place": own[key]} if table == "sandboxes" else {}
                    values = [own.get(name, value) for name, value in zip(names, row, strict=True)]
                    db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", values)


def drop_copies(server: Server) -> None:
    with closing(sqlite3.connect(server.state / "airlock.db")) as db, db:
        for table, key in [
            ("operations", "sandbox_id"),
            ("expiry", "sandbox_id"),
            ("sandboxes", "id"),
        ]:
            db.execute(f"DELETE FROM {table} WHERE {key} LIKE 'sbx_00000000%'")


def open_streams(server: Server) -> list[Server]:
    clients = []
    for _ in range(STREAMS // STREAMS_EACH):
        sandbox = server.create()
        for _ in range(STREAMS_EACH):
            clients.append(server.client())
            events = clients[-1].stream(sandbox, "sleep", "9999")
            if events.status != 200 and events.status != 201:
                raise SystemExit(f"a stream did not open: {events.read()!r}")
            while b"started" not in events.readline():
                pass
    return clients


def run(work: Path) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with Server(work, pool=1, vmm="auto") as server:
        print(server.describe())
        stopped, sandbox = server.create(), server.create()
        server.operate("POST", f"/v1/sandboxes/{stopped}:stop")
        empty = time_calls(server, sandbox)
        copy_records(server, stopped)
        try:
            clients = open_streams(server)
            grown = time_calls(server, sandbox)
        finally:
            drop_copies(server)
        for client in clients:
            client.connection.close()
    for name in empty:
        crowded = f"with {RECORDS} records, {STREAMS} streams"
        report({f"{name}, empty": empty[name], crowded: grown[name]})
