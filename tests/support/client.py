"""A small client of the native API."""

import base64
import json
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

import httpx
from contract import Contract
from sockets import Socket
from websockets.exceptions import InvalidStatus

WAIT = {"Prefer": "wait=300"}


@cache
def contract_for(text):
    return Contract(json.loads(text))


def expect(response, status):
    assert response.status_code == status, response.read()
    return response.json() if response.content else None


def details(error):
    return {detail["key"]: detail["value"] for detail in error["details"]}


def output_of(events, kind="stdout"):
    return b"".join(base64.b64decode(e["data_base64"]) for e in events if e["type"] == kind)


def frames(response):
    """The fields of each event in a stream."""
    fields = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if line and not line.startswith(":"):
            fields[name] = value
        elif fields:
            yield fields
            fields = {}
    assert not fields, "the stream ended inside an event"


@dataclass
class Result:
    events: list

    def __post_init__(self):
        self.stdout = output_of(self.events)
        self.stderr = output_of(self.events, "stderr")
        self.types = [event["type"] for event in self.events]

    def only(self, kind):
        found = [event for event in self.events if event["type"] == kind]
        assert len(found) == 1, self.events[-3:]
        return found[0]

    @property
    def exit_code(self):
        return self.only("process_exited")["exit_code"]


class Api:
    def __init__(self, url, key, timeout, verify=True):
        self.url, self.key, self.timeout, self.verify = url, key, timeout, verify
        self.reopen()

    def reopen(self):
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.key}"},
            timeout=self.timeout,
            verify=self.url.startswith("https") and self.verify,
            trust_env=False,
        )
        self.contract = contract_for(self.http.get("/openapi.json").text)
        self.http.event_hooks["response"] = [self.contract.check]
        self.get, self.post, self.request = self.http.get, self.http.post, self.http.request

    def close(self):
        self.http.close()

    def with_key(self, key):
        return Api(self.url, key, self.timeout, self.verify)

    def operate(self, method, path, **options):
        """Returns the final operation."""
        return expect(self.request(method, path, headers=WAIT, **options), 202)["operation"]

    def create(self, **body):
        operation = self.operate("POST", "/v1/sandboxes", json=body)
        assert operation["state"] == "succeeded", operation
        return self.sandbox(operation["target_id"])

    def sandbox(self, sandbox_id):
        return Sandbox(self, sandbox_id)

    def sandbox_ids(self):
        return [item["id"] for item in expect(self.get("/v1/sandboxes?limit=1000"), 200)["data"]]

    def events(self, response):
        """Parses a stream; an event's id becomes its `id` member."""
        for fields in frames(response):
            event = json.loads(fields["data"])
            assert event["type"] == fields["event"]
            self.contract.check_event(event)
            yield {**event, "id": int(fields["id"])} if "id" in fields else event

    @contextmanager
    def follow(self, path, last_event_id=None):
        """A stream that is not a command's, as (id, name, data)."""

        def parse(fields):
            name, data = fields["event"], json.loads(fields["data"])
            schema = "Stats" if name == "metrics" else "OperationEvent"
            self.contract.validator(f"#/components/schemas/{schema}").validate(data)
            return fields.get("id"), name, data

        headers = {"Accept": "text/event-stream"}
        if last_event_id is not None:
            headers["Last-Event-ID"] = last_event_id
        with self.http.stream("GET", path, headers=headers) as response:
            assert response.status_code == 200, response.read()
            yield map(parse, frames(response))

    def operation(self, operation_id):
        """Waits until it is final."""
        return expect(self.get(f"/v1/operations/{operation_id}", headers=WAIT), 200)

    def succeed(self, path, **body):
        """Returns the 202's body once its operation has succeeded."""
        accepted = expect(self.post(path, json=body, headers=WAIT), 202)
        assert accepted["operation"]["state"] == "succeeded", accepted
        return accepted

    def snapshot_ids(self, owner="/v1"):
        return [item["id"] for item in expect(self.get(f"{owner}/snapshots"), 200)["data"]]


class Sandbox:
    def __init__(self, api, sandbox_id):
        self.api, self.id, self.path = api, sandbox_id, f"/v1/sandboxes/{sandbox_id}"

    def info(self):
        return expect(self.api.get(self.path), 200)

    def state(self):
        return self.info()["state"]

    def attempt(self, verb, **body):
        return self.api.operate("POST", f"{self.path}:{verb}", json=body or None)

    def do(self, *verbs):
        for verb in verbs:
            operation = self.attempt(verb)
            assert operation["state"] == "succeeded", operation

    def delete(self):
        assert self.api.operate("DELETE", self.path)["state"] == "succeeded"

    def fork(self, count=1):
        accepted = self.api.succeed(f"{self.path}:fork", count=count)
        return [self.api.sandbox(child) for child in accepted["sandbox_ids"]]

    def snapshot(self, **body):
        return self.api.succeed(f"{self.path}/snapshots", **body)["snapshot_id"]

    def rollback(self, name, **body):
        self.api.succeed(f"{self.path}:rollback", snapshot_name=name, **body)

    def adopt(self, process_id):
        """A handle on a process that came with its memory."""
        return Command(
            self, expect(self.api.post(f"{self.path}/processes/{process_id}:attach"), 200)
        )

    def command(self, command, **body):
        """A string is a shell script."""
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        response = self.api.post(f"{self.path}/commands", json={"command": argv, **body})
        return Command(self, expect(response, 201))

    def run(self, command, **body):
        return self.command(command, **body).finish()

    def sh(self, command, **body):
        result = self.run(command, **body)
        assert result.exit_code == 0, result.stderr
        return result.stdout.decode().strip()

    def start(self, command, **body):
        """Starts a command that prints something when it is ready, and leaves it running."""
        started = self.command(command, **body)
        with started.attach() as events:
            next(event for event in events if event["type"] == "stdout")
        return started


class Command:
    def __init__(self, sandbox, reply):
        self.api, self.reply, self.id = sandbox.api, reply, reply["process_id"]
        self.path = f"{sandbox.path}/processes/{self.id}"
        self.url, self.token = reply["attach"]["events_url"], reply["attach"]["token"]

    def open(self, last_event_id=None, token=None):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        if last_event_id is not None:
            headers["Last-Event-ID"] = str(last_event_id)
        return self.api.http.stream("GET", self.url, headers=headers)

    @contextmanager
    def attach(self, last_event_id=None):
        """The server may not have noticed yet that an earlier reader has left."""
        for _ in range(100):
            with self.open(last_event_id) as response:
                if response.status_code != 409 or not response.json()["error"]["retryable"]:
                    assert response.status_code == 200, response.read()
                    yield self.api.events(response)
                    return
        raise AssertionError("the session kept its earlier reader")

    def finish(self, last_event_id=None):
        with self.attach(last_event_id) as events:
            return Result(list(events))

    def post(self, action, **options):
        return self.api.post(f"{self.path}:{action}", **options)


class Session(Command):
    def __init__(self, sandbox, kind, headers=None, **body):
        response = sandbox.api.post(f"{sandbox.path}/{kind}-sessions", json=body, headers=headers)
        reply = expect(response, 201)
        super().__init__(sandbox, {**reply, "process_id": reply["id"]})
        self.reply, self.socket_url = reply, reply["attach"]["url"]
        self.own_path = f"{sandbox.path}/sessions/{self.id}"

    def info(self):
        return expect(self.api.get(self.own_path), 200)

    def revoke(self):
        return expect(self.api.request("DELETE", self.own_path), 200)

    @contextmanager
    def socket(self, query=""):
        """The server may not have noticed yet that an earlier reader has left."""
        with ExitStack() as stack:
            for tries_left in reversed(range(100)):
                try:
                    socket = stack.enter_context(
                        Socket(self.api, self.socket_url + query, self.token)
                    )
                    break
                except InvalidStatus as refusal:
                    if refusal.response.status_code != 409 or not tries_left:
                        raise
            yield socket
