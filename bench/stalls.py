"""Times a neighbour's calls while the server does something long for somebody else."""

import multiprocessing
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bench.server import Server

AUDIT_RECORDS = 970_000
TICKET_HOLDERS = 100_000
SESSIONS = 300
PROCESSES = 32
LONG_ARGUMENTS = ["x" * 63] * 4000
SECONDS_EACH = 5
READS_A_SECOND = 200
WRITES_A_SECOND = 50
CONNECTIONS = 5  # for each of the two, so that a call does not queue behind the one before
TARGET_MS = 10

NUMBERS = "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT ?)"
ADD_AUDIT_RECORDS = f"""{NUMBERS}
    INSERT INTO audit (id, org_id, sandbox_id, share, kind, decision, host, port, method, path,
                       rule, events, created_at)
    SELECT printf('aud_00000000-0000-7000-8000-%012d', n), (SELECT id FROM organisations),
           printf('sbx_00000000-0000-7000-8000-%012d', n / 10000), 0, 'http', 'allow',
           'origin.test', 443, 'GET', '/' || n, 'domain origin.test', 1, 1 FROM numbers"""
ADD_AUDIT_SHARES = """
    INSERT INTO audit_shares SELECT sandbox_id, 0, count(*), unixepoch() * 1000 FROM audit
    WHERE host = 'origin.test' GROUP BY sandbox_id"""
ADD_TICKET_HOLDERS = f"""{NUMBERS}
    INSERT INTO ticket_holders
    SELECT printf('sbx_00000000-0000-7000-8000-%012d', n), (SELECT id FROM api_keys) FROM numbers"""

Call = Callable[[Server], None]


def call_for(method: str, path: str, status: int = 200, body: object = None, wait: int = 0) -> Call:
    def call(client: Server) -> None:
        reply = client.send(method, path, body, Prefer=f"wait={wait}")
        text = reply.read()
        if reply.status != status:
            raise SystemExit(f"{method} {path}: {reply.status} {text[:200]!r}")

    return call


def time_on_schedule(client: Server, call: Call, schedule: list[float]) -> list[float]:
    """Each time counts from when the call was due, so a stall is charged to all that it delays."""
    times = []
    for due in schedule:
        time.sleep(max(due - time.perf_counter(), 0))
        call(client)
        times.append((time.perf_counter() - due) * 1000)
    return times


def time_p99(server: Server, call: Call, rate: int) -> float:
    start = time.perf_counter() + 0.1
    schedule = [start + number / rate for number in range(SECONDS_EACH * rate)]
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        runs = [
            pool.submit(time_on_schedule, server.client(), call, schedule[first::CONNECTIONS])
            for first in range(CONNECTIONS)
        ]
    times = [each for run in runs for each in run.result()]
    return statistics.quantiles(times, n=100, method="inclusive")[98]


def time_neighbour(server: Server, sandbox: str) -> list[float]:
    """The p99 of its reads, and of its writes."""
    path = f"/v1/sandboxes/{sandbox}"
    read = call_for("GET", path)
    write = call_for("POST", f"{path}/ports/8000/open", body={})
    with ThreadPoolExecutor() as pool:
        reads = pool.submit(time_p99, server, read, READS_A_SECOND)
        writes = pool.submit(time_p99, server, write, WRITES_A_SECOND)
    return [reads.result(), writes.result()]


def repeat(client: Server, call: Call) -> None:
    while True:
        call(client)


@contextmanager
def repeating(server: Server, call: Call) -> Iterator[None]:
    """In a process of its own, which leaves the neighbour its interpreter."""
    process = multiprocessing.get_context("fork").Process(
        target=repeat, args=(server.client(), call)
    )
    process.start()
    try:
        yield
        if not process.is_alive():
            raise SystemExit("a load has ended early")
    finally:
        process.kill()
        process.join()


@contextmanager
def database_of(server: Server) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(server.state / "airlock.db")) as db, db:
        yield db


def add_long_commands(server: Server, sandbox: str) -> None:
    body = {"command": ["true", *LONG_ARGUMENTS]}
    add_session = call_for("POST", f"/v1/sandboxes/{sandbox}/process-sessions", 201, body)
    for _ in range(SESSIONS - PROCESSES):
        add_session(server)
    for _ in range(PROCESSES):
        client = server.client()
        events = client.stream(sandbox, "sh", "-c", "exec sleep 9999", *LONG_ARGUMENTS)
        if not any(b"started" in line for line in events):
            raise SystemExit("a long command did not start")
        client.connection.close()


def loads_on(sandbox: str) -> dict[str, list[Call]]:
    search = "/v1/audit?host=nothing.test"
    wake_followers = call_for("GET", "/v1/audit?limit=1")
    signed = call_for("GET", f"/files?path=/{'a' * 4000}&signature=v1_{'A' * 43}", 401)
    return {
        "An audit follower that finds nothing": [call_for("GET", search, wait=30), wake_followers],
        "Audit searches that find nothing": [call_for("GET", search)],
        "Pages of 1,000 audit records": [call_for("GET", "/v1/audit?limit=1000")],
        "Lists of sessions with long commands": [
            call_for("GET", f"/v1/sandboxes/{sandbox}/sessions?limit=1000")
        ],
        "Lists of processes with long commands": [
            call_for("GET", f"/v1/sandboxes/{sandbox}/processes")
        ],
        "Signed URLs that name no sandbox": [signed] * 4,
    }


def report(title: str, p99s: list[float], idle: list[float]) -> None:
    more = [p99 - usual for p99, usual in zip(p99s, idle, strict=True)]
    figures = "".join(f"{p99:8.1f}{extra:+8.1f}" for p99, extra in zip(p99s, more, strict=True))
    print(f"{title:40}{figures}{'  missed' if max(more) > TARGET_MS else ''}", flush=True)


def time_during_purge(server: Server, neighbour: str) -> list[float]:
    """A server purges when it starts."""
    with server.stopped(), database_of(server) as db:
        db.execute("UPDATE sessions SET updated_at = 1")
        db.execute("UPDATE audit_shares SET updated_at = 1")
    p99s = time_neighbour(server, neighbour)
    with database_of(server) as db:
        (left,) = db.execute("SELECT sum(records) FROM audit_shares").fetchone()
    if left == AUDIT_RECORDS:
        raise SystemExit("no audit record was purged")
    return p99s


def run(work: Path) -> None:
    own = work / "stalls"  # the other parts must not inherit its records
    own.mkdir()
    with Server(own, vmm="auto") as server:
        print(server.describe())
        neighbour, busy = server.create(), server.create()
        add_long_commands(server, busy)
        with server.stopped(), database_of(server) as db:
            db.execute(ADD_AUDIT_RECORDS, (AUDIT_RECORDS,))
            db.execute(ADD_AUDIT_SHARES)
            db.execute(ADD_TICKET_HOLDERS, (TICKET_HOLDERS,))

        heading = f"p99 in ms; at most {TARGET_MS} more"
        print(f"{heading:40}{'read':>8}{'more':>8}{'write':>8}{'more':>8}")
        idle = time_neighbour(server, neighbour)
        report("Idle", idle, idle)
        for title, calls in loads_on(busy).items():
            with ExitStack() as stack:
                for call in calls:
                    stack.enter_context(repeating(server, call))
                report(title, time_neighbour(server, neighbour), idle)
        report("Purging those sessions and records", time_during_purge(server, neighbour), idle)
