"""A real API server, PgBouncer and database with 10 simulated nodes, and then with 1,000."""

# The tests' modules have no types.
# mypy: disable-error-code="import-not-found"

import os
import re
import resource
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from clusters import Cluster, Site
from harness import BUILD, children_of, eventually
from lan import Loopback

from bench.cluster import LEASE, Front
from bench.timing import timed

SIZES = (10, 1000)
RUNNING, SUSPENDED = 80, 20  # on each node
ROUNDS, CALLS_SECONDS = 60, 6
IDLE_SECONDS, BURST_SECONDS, CLIENTS = 10, 10, 16
POOL_SIZE = 20
AUDITED_A_SECOND, AUDIT_SECONDS = 1000, 20  # the first is as in simulated_nodes.c
NODE_PREFIX = "node_00000000-0000-0000-0000-"  # as in simulated_nodes.c
NODES = "/admin/api/v1/nodes"

# They stand for machines of their own, which would not queue behind PostgreSQL's processes.
FAVOURED = ("nice", "-n", "-15")

Figures = dict[str, float]


@contextmanager
def simulated(cluster: Any, first: int, count: int) -> Iterator[subprocess.Popen[bytes]]:
    folder = cluster.folder / f"nodes-{first}"
    folder.mkdir()
    argv = [*FAVOURED, BUILD / "simulated-nodes", str(first), str(count), str(RUNNING)]
    env = {
        "AIRLOCK_DATABASE": cluster.database.url,
        "AIRLOCK_BLOBS": cluster.blobs.url,
        "JOIN_TOKEN": (cluster.folder / "join.token").read_text().strip(),
        **cluster.site.s3.env,
    }
    log = folder / "log"
    with log.open("w") as file, subprocess.Popen(argv, cwd=folder, env=env, stderr=file) as process:
        try:
            eventually(lambda: process.poll() is not None or "joined" in log.read_text(), 300)
            if process.poll() is not None:
                raise SystemExit(log.read_text())
            yield process
        finally:
            process.kill()


def copy_records(database: Any, model: str, nodes: int) -> None:
    """Of one that was created, with its operation, to every node. Neighbours by age lie on
    different nodes, as placement leaves them."""
    own_id = "'sbx_' || CAST(CAST(lpad(to_hex(serial), 32, '0') AS uuid) AS text)"
    changes = {
        "sandboxes": "'id', sandbox, 'place', sandbox, 'node_id', node, 'parcel', archive, "
        "'state', CASE WHEN archive IS NULL THEN 'running' ELSE 'suspended' END",
        "expiry": "'sandbox_id', sandbox",
        "operations": "'sandbox_id', sandbox, 'id', replace(sandbox, 'sbx_', 'op_')",
    }
    database.sql(
        f"CREATE TABLE copies AS SELECT {own_id} AS sandbox, node, "
        f"CASE WHEN turn > {RUNNING} THEN replace({own_id}, 'sbx_', 'par_') END AS archive FROM ("
        "SELECT row_number() OVER (ORDER BY turn, number) AS serial, turn, "
        f"'{NODE_PREFIX}' || lpad(CAST(number AS text), 12, '0') AS node "
        f"FROM generate_series(0, {nodes - 1}) AS number, "
        f"generate_series(1, {RUNNING + SUSPENDED}) AS turn) AS numbered"
    )
    for table, fields in changes.items():
        key = "id" if table == "sandboxes" else "sandbox_id"
        database.sql(
            f"INSERT INTO {table} SELECT copy.* FROM {table} AS model, copies, "
            f"jsonb_populate_record(model, jsonb_build_object({fields})) AS copy "
            f"WHERE model.{key} = ?",
            model,
        )
    database.sql("DROP TABLE copies")
    database.sql("VACUUM ANALYZE sandboxes, expiry, operations")
    database.server.as_superuser("CHECKPOINT")


def cpu_seconds(pid: int) -> float:
    """With its children's, whether they live or not."""
    reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    total = sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
    for each in (pid, *children_of(pid)):
        with suppress(OSError):
            total += int(Path(f"/proc/{each}/schedstat").read_text().split()[0]) / 1e9
    return total


def cpu_ms_of(*processes: subprocess.Popen[bytes]) -> float:
    return 1000 * sum(cpu_seconds(process.pid) for process in processes)


def count_statements(postgres: Any) -> float:
    return float(postgres.as_superuser("SELECT sum(calls) FROM pg_stat_statements"))


class Meter:
    """How far some counters move, beyond what they do when the cluster is idle."""

    def __init__(self, counters: dict[str, Callable[[], float]]) -> None:
        self.counters, self.idle = counters, dict.fromkeys(counters, 0.0)
        spent = self.spent_on(lambda: time.sleep(IDLE_SECONDS))
        self.idle = {name: seconds / self.elapsed for name, seconds in spent.items()}

    def spent_on(self, action: Callable[[], object]) -> Figures:
        started = time.perf_counter()
        before = {name: read() for name, read in self.counters.items()}
        ended = time.perf_counter()
        self.elapsed = ended - started + timed(action)
        return {
            name: read() - before[name] - self.idle[name] * self.elapsed
            for name, read in self.counters.items()
        }


def median_ms(action: Callable[[], object]) -> float:
    """Of fewer rounds if it is slow."""
    deadline, times = time.monotonic() + CALLS_SECONDS, [timed(action)]
    while len(times) < ROUNDS and time.monotonic() < deadline:
        times.append(timed(action))
    return 1000 * statistics.median(times)


def time_calls(cluster: Any) -> Figures:
    front = Front(cluster)
    doomed = cluster.database.sql(f"SELECT id FROM sandboxes ORDER BY id LIMIT {ROUNDS}")
    median_ms(front.create)  # opens the links to the nodes that placement favours
    figures = {
        "list of 100 sandboxes, ms": median_ms(
            lambda: front.read("GET", "/v1/sandboxes?limit=100")
        ),
        "list of nodes, ms": median_ms(lambda: front.read("GET", NODES)),
        "create, ms": median_ms(front.create),
        "delete, ms": median_ms(lambda: front.delete(*doomed.pop())),
    }
    quota = "/admin/api/v1/orgs/default/quota"
    front.read("PUT", quota, {"max_running": 10**6})
    figures["create under a quota, ms"] = median_ms(front.create)
    cluster.database.sql("DELETE FROM quotas")
    return figures


def time_burst(cluster: Any, meter: Meter) -> Figures:
    def held() -> Counter[str]:
        return Counter({node["id"]: node["running"] for node in cluster.listed().values()})

    def create_until(deadline: float) -> None:
        front = Front(cluster)
        while time.monotonic() < deadline:
            made.append(front.create())

    made: list[str] = []
    with ThreadPoolExecutor(CLIENTS) as pool:
        deadlines = [time.monotonic() + BURST_SECONDS] * CLIENTS
        spent = meter.spent_on(lambda: list(pool.map(create_until, deadlines)))
    time.sleep(1)  # for the last reports
    running = held().values()
    return {
        f"creates a second, {CLIENTS} clients": len(made) / meter.elapsed,
        **{f"  for each: {name}": spent[name] / len(made) for name in spent},
        "  then on the fullest node": max(running),
        "  and on the emptiest": min(running),
    }


def time_under_audit(cluster: Any, auditors: int) -> Figures:
    """The nodes that audit are those from number 1 on."""
    database, folder, front = cluster.database, cluster.folder / "nodes-1", Front(cluster)
    [(org_id,)] = database.sql("SELECT id FROM organisations")
    quiet_ms = median_ms(front.create)
    (folder / "auditing").write_text(org_id)
    began = time.monotonic()
    time.sleep(AUDIT_SECONDS)
    loaded_ms = median_ms(front.create)
    (folder / "auditing").unlink()
    offered = (time.monotonic() - began) * auditors * AUDITED_A_SECOND
    time.sleep(AUDIT_SECONDS)
    [(records, events)] = database.sql("SELECT count(*), sum(events) FROM audit")
    return {
        "nodes that audit 1,000 requests a second": auditors,
        "  create just before, ms": quiet_ms,
        "  create meanwhile, ms": loaded_ms,
        "  requests in the log, %": 100 * events / offered,
        "  requests for each record": events / records,
        "  secrets refused": (folder / "log").read_text().count("would be refused"),
    }


def time_loss(cluster: Any, victim: subprocess.Popen[bytes]) -> Figures:
    """By the records' own times, since asking would add to the load."""
    node, database = cluster.listed()["node-0"]["id"], cluster.database
    unsettled = "SELECT id FROM sandboxes WHERE node_id = ? AND state <> 'failed'"
    ids = ", ".join(f"'{each}'" for (each,) in database.sql(unsettled, node))

    def settled() -> bool:
        time.sleep(1)
        return not database.sql(unsettled, node)

    victim.kill()
    killed_at = time.time()
    time.sleep(LEASE * 0.8)
    eventually(settled, 120)
    [(first, last, count)] = database.sql(
        f"SELECT min(updated_at), max(updated_at), count(*) FROM sandboxes WHERE id IN ({ids})"
    )
    return {
        "a killed node is found lost after, s": first / 1000 - killed_at,
        "  and 100 sandboxes are settled in, ms": 100 * (last - first) / count,
    }


def measure_cluster(cluster: Any, size: int) -> Figures:
    postgres, server = cluster.site.postgres, cluster.add(servers=1).servers[0]
    server.wrapper = (*FAVOURED, *server.wrapper)
    pooler = cluster.use_pgbouncer("trixie", POOL_SIZE)
    server.start()
    auditors = size // 10
    with ExitStack() as stack:
        victim = stack.enter_context(simulated(cluster, 0, 1))
        copy_records(cluster.database, Front(cluster).create(), size)
        auditing = stack.enter_context(simulated(cluster, 1, auditors))
        others = stack.enter_context(simulated(cluster, 1 + auditors, size - 1 - auditors))
        meter = Meter(
            {
                "statements": partial(count_statements, postgres),
                "CPU of PostgreSQL, ms": partial(cpu_ms_of, postgres.process),
                "CPU of PgBouncer, ms": partial(cpu_ms_of, pooler.process),
                "CPU of the API server, ms": partial(cpu_ms_of, server.process),
                "CPU of the nodes, ms": partial(cpu_ms_of, auditing, others),
            }
        )
        figures = {
            "sandboxes": cluster.database.sql("SELECT count(*) FROM sandboxes")[0][0],
            "connections": cluster.database.sql("SELECT count(*) FROM pg_stat_activity")[0][0],
            **{f"idle, each second: {name}": rate for name, rate in meter.idle.items()},
            **time_calls(cluster),
            **time_burst(cluster, meter),
            **time_under_audit(cluster, auditors),
            **time_loss(cluster, victim),
        }
        lost = re.findall(r"the node \S+ is lost", server.log())
        return {**figures, "nodes that were wrongly taken for lost": len(lost) - 1}


def run(work: Path) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    columns = []
    with Site(Loopback()) as site:
        site.start().postgres.restart("--shared-preload-libraries=pg_stat_statements")
        site.postgres.as_superuser("CREATE EXTENSION pg_stat_statements")
        for size in SIZES:
            with Cluster(site, LEASE) as cluster:
                columns.append(measure_cluster(cluster, size))
    print(f"{'nodes':48}" + "".join(f"{size:10}" for size in SIZES))
    for name in columns[0]:
        values = [figures[name] for figures in columns]
        print(f"{name:48}" + "".join(f"{v:10.{int(isinstance(v, float))}f}" for v in values))
