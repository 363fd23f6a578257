"""The daemon is killed at each step of each operation, and the next one has to put things right."""

import itertools
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import pytest
from crashes import CrashPlan
from durable import assert_no_orphans, delete_all, listed, mark, marks, revive
from egress import policy
from harness import PATIENCE, SANITIZER_REPORT, eventually, is_running

from client import expect

OLD, NEW = 1, 2  # the marks in an earlier snapshot, and in the sandbox
UPDATE = {"metadata": {"new": 1}, "network_policy": {"mode": "set", "policy": policy("a.test")}}


@dataclass
class Case:
    request: str  # S is the sandbox's path
    before: str = "running"
    after: str | None = "running"
    body: dict = field(default_factory=dict)
    earlier: str | None = None  # the kind of snapshot, labelled "old", that it has
    kept: tuple = (NEW, NEW)
    sample: tuple = ()  # the steps that `make test-full` tries


ROLLBACK = {"body": {"snapshot_name": "old"}}
CASES = {
    "create": Case("POST /v1/sandboxes", sample=(12,)),
    "create from a snapshot": Case(
        "POST /v1/sandboxes", body={"snapshot": "old"}, earlier="full", sample=(8,)
    ),
    "create from a disk": Case("POST /v1/sandboxes", body={"snapshot": "old"}, earlier="disk"),
    "pause": Case("POST S:pause", after="paused", sample=(4,)),
    "resume": Case("POST S:resume", before="paused", sample=(3,)),
    "suspend": Case("POST S:suspend", after="suspended", sample=(8,)),
    "wake": Case("POST S:wake", before="suspended", sample=(12,)),
    "stop": Case("POST S:stop", after="stopped", kept=(NEW, None), sample=(4,)),
    "stop suspended": Case("POST S:stop", "suspended", "stopped", kept=(NEW, None)),
    "kill": Case("POST S:kill", after="stopped", kept=(NEW, None)),
    "start": Case("POST S:start", before="stopped", kept=(NEW, None)),
    "update": Case("PATCH S", body=UPDATE, sample=(3,)),
    "snapshot": Case("POST S/snapshots", sample=(8,)),
    "snapshot paused": Case("POST S/snapshots", "paused", "paused"),
    "snapshot suspended": Case("POST S/snapshots", "suspended", "suspended"),
    "checkpoint": Case("POST S:checkpoint", earlier="checkpoint", sample=(14,)),
    "fork": Case("POST S:fork", body={"count": 2}, sample=(24,)),
    "fork suspended": Case("POST S:fork", "suspended", "suspended", body={"count": 2}),
    "rollback": Case("POST S:rollback", earlier="full", kept=(OLD, OLD), sample=(8,), **ROLLBACK),
    "rollback suspended": Case(
        "POST S:rollback", "suspended", "suspended", earlier="full", kept=(OLD, OLD), **ROLLBACK
    ),
    "rollback to a disk": Case(
        "POST S:rollback", after="stopped", earlier="disk", kept=(OLD, None), **ROLLBACK
    ),
    "delete": Case("DELETE S", after=None, earlier="checkpoint", sample=(5,)),
}
WAY_TO = {"running": [], "paused": ["pause"], "suspended": ["suspend"], "stopped": ["stop"]}


class Crasher:
    def __init__(self, server, folder):
        self.server, self.plan = server, CrashPlan(folder)
        server.start(env=self.plan.env)

    def crash(self, step, send):
        """Returns the reply, if there was one, and the fatal call, if there were so many steps."""
        server, accepted = self.server, None
        launcher = server.launcher_pid()
        self.plan.arm(step)
        with suppress(httpx.TransportError):
            accepted = send()
            server.api.operation(accepted["operation_id"])
        # If it is still there, this is the crash after the last step.
        server.process.kill()
        status, server.process = server.process.wait(), None
        eventually(lambda: not is_running(launcher))
        assert status == -9, server.log()
        assert not SANITIZER_REPORT.search(server.log()), server.log()
        call = self.plan.fatal_call()
        self.plan.arm(0)
        server.start_again(env=self.plan.env)
        return accepted, call


@pytest.fixture
def crasher(own_server, tmp_path):
    return Crasher(own_server, tmp_path)


def prepare(api, case):
    box = api.create()
    if case.earlier == "checkpoint":
        mark(box, OLD).do("checkpoint")
    elif case.earlier:
        mark(box, OLD).snapshot(label="old", snapshot_type=case.earlier)
    mark(box, NEW).do(*WAY_TO[case.before])
    return box


def check_what_it_made(box, case, reply, done):
    api = box.api
    others = listed(api, "sandboxes")
    others.pop(box.id, None)
    made = set(reply.get("sandbox_ids") or [reply["sandbox_id"]]) - {box.id}
    if done:
        assert others == dict.fromkeys(made, "running")
    assert set(others) <= made
    for other in [api.sandbox(name) for name in others if others[name] != "failed"]:
        if case.body:
            inherited = {"full": (OLD, OLD), "disk": (OLD, None), None: (NEW, NEW)}
            assert marks(other) == inherited[case.earlier]
        assert other.id.endswith(other.sh("hostname").removeprefix("sbx-"))

    if case.request == "POST S/snapshots":
        ready = [name for name, state in listed(api, "snapshots").items() if state == "ready"]
        assert ready == [reply["snapshot_id"]] * done
        for name in ready:
            assert marks(api.create(snapshot=name)) == (NEW, NEW)
    elif case.request == "POST S:checkpoint":
        mark(box, NEW + 1).rollback("checkpoint")
        assert marks(box) == ((NEW, NEW) if done else (OLD, OLD))
    elif case.request == "PATCH S" and done:
        assert box.info()["metadata"] == UPDATE["metadata"]
        allowed = expect(api.get(f"{box.path}/network-policy"), 200)["egress"]["allow"]
        assert allowed == [{"domain": "a.test"}]


def try_crash(crasher, case, step):
    """False if the operation has fewer steps."""
    server, api = crasher.server, crasher.server.api
    box = prepare(api, case)
    method, path = case.request.replace(" S", f" {box.path}").split()
    key = {"Idempotency-Key": uuid.uuid4().hex}

    def send():
        return expect(api.request(method, path, json=case.body or None, headers=key), 202)

    accepted, call = crasher.crash(step, send)
    # A client that got no answer asks again, and the work must be done only once.
    reply = accepted or send()
    operation = api.operation(reply["operation_id"])
    print(f"step {step}: {call or 'the end'}: {operation['terminal_error'] or operation['state']}")
    done = operation["state"] == "succeeded"
    assert done or (call and operation["state"] == "failed"), operation

    state = listed(api, "sandboxes").get(box.id)
    assert state == (case.after if done else case.before)
    assert_no_orphans(server, checkpoints=bool(state) and case.earlier == "checkpoint")
    if state:
        untouched = (NEW, None if case.before == "stopped" else NEW)
        assert marks(revive(box)) == (case.kept if done else untouched)
    check_what_it_made(box, case, reply, done)
    delete_all(api)
    assert_no_orphans(server)
    return bool(call)


@pytest.mark.parametrize(
    ("name", "step"), [(name, step) for name, case in CASES.items() for step in case.sample]
)
def test_a_crash_at_one_step(crasher, name, step):
    assert try_crash(crasher, CASES[name], step), "the sample is past the operation's last step"


@pytest.mark.slow
@pytest.mark.timeout(3600 * PATIENCE)
@pytest.mark.parametrize("name", CASES)
def test_a_crash_at_every_step(crasher, name):
    last = next(step for step in itertools.count(1) if not try_crash(crasher, CASES[name], step))
    assert last > 2
