"""Makes random lifecycle calls, and keeps a model of what each sandbox should hold."""

import itertools
import random
import signal
from dataclasses import dataclass, replace

from durable import assert_no_orphans, listed, mark, marks
from harness import eventually

from client import WAIT, expect

MOST_SANDBOXES = 4
HAS_MEMORY = {"running", "paused", "suspended"}
VERBS = {
    "pause": ({"running"}, "paused"),
    "resume": ({"paused"}, "running"),
    "suspend": ({"running", "paused"}, "suspended"),
    "restore": ({"suspended"}, "running"),
    "wake": ({"paused", "suspended"}, "running"),
    "stop": (HAS_MEMORY, "stopped"),
    "kill": ({"running", "paused"}, "stopped"),
    "start": ({"stopped"}, "running"),
}
OTHERS = ["fork", "checkpoint", "clone", "delete", "forget", "restart"]
DECK = [*VERBS, *OTHERS, *["snapshot", "rollback", "read"] * 2, *["write"] * 4]


@dataclass
class Contents:
    """A snapshot's state is what a rollback gives a sandbox that does not run."""

    state: str
    disk: int
    memory: int | None

    def saved(self, full=True):
        if full and self.state in HAS_MEMORY:
            return replace(self, state="suspended")
        return Contents("stopped", self.disk, None)


class Model:
    deck = DECK

    def __init__(self, server, seed, flags=()):
        self.server, self.api, self.random = server, server.api, random.Random(seed)
        self.boxes, self.snapshots, self.checkpoints = {}, {}, {}
        self.flags, self.numbers, self.steps = flags, itertools.count(1), 0

    def play(self, rounds):
        """Each round deals the whole deck, so that even one has every call."""
        for _ in range(rounds):
            for action in self.random.sample(self.deck, len(self.deck)):
                self.step(action)
        for box, model in self.boxes.items():
            self.verb("start", self.api.sandbox(box), model)
            self.read(self.api.sandbox(box), model)

    def add_new(self):
        box = self.api.create()
        self.boxes[box.id] = Contents("running", 0, None)
        self.write(box, self.boxes[box.id])

    def step(self, action):
        self.steps += 1
        if not self.boxes:
            self.add_new()
        name = self.random.choice(list(self.boxes))
        box, model = self.api.sandbox(name), self.boxes[name]
        print(action, name, model)
        if action in VERBS:
            self.verb(action, box, model)
        else:
            getattr(self, action)(box, model)
        states = {name: model.state for name, model in self.boxes.items()}
        assert listed(self.api, "sandboxes") == states
        assert listed(self.api, "snapshots") == dict.fromkeys(self.snapshots, "ready")
        assert_no_orphans(self.server, len(self.checkpoints))

    def ask(self, box, action, applies=True, **body):
        reply = expect(self.api.post(box.path + action, json=body or None, headers=WAIT), 202)
        operation = reply["operation"]
        wanted = ("succeeded", None) if applies else ("failed", "conflict")
        assert (operation["state"], operation["terminal_error_code"]) == wanted, operation
        return reply

    def verb(self, verb, box, model):
        sources, goal = VERBS[verb]
        applies = model.state in {*sources, goal}
        self.ask(box, f":{verb}", applies)
        if applies:
            model.state = goal
            model.memory = None if goal == "stopped" else model.memory

    def takes_commands(self, box, model):
        """A command wakes it, but does not start it."""
        if model.state == "stopped":
            expect(self.api.post(f"{box.path}/commands", json={"command": ["true"]}), 409)
            return False
        model.state = "running"
        return True

    def read(self, box, model):
        if self.takes_commands(box, model):
            assert marks(box) == (model.disk, model.memory)

    def write(self, box, model):
        if model.disk:
            self.read(box, model)
        if model.state == "running":
            model.disk = model.memory = next(self.numbers)
            mark(box, model.disk)

    def admit(self, name, contents):
        self.boxes[name] = replace(contents, state="running")
        self.read(self.api.sandbox(name), self.boxes[name])

    def make_room(self):
        while len(self.boxes) > MOST_SANDBOXES:
            self.delete(self.api.sandbox(self.random.choice(list(self.boxes))), None)

    def fork(self, box, model):
        count = self.random.randint(1, 2)
        children = self.ask(box, ":fork", model.state in HAS_MEMORY, count=count)["sandbox_ids"]
        assert len(children) == count
        if model.state in HAS_MEMORY:
            for child in children:
                self.admit(child, model)
        else:
            eventually(lambda: not set(children) & set(self.api.sandbox_ids()))
        self.make_room()

    def snapshot(self, box, model):
        full = self.random.random() < 0.75
        reply = self.ask(
            box, "/snapshots", **({"label": "x"} if full else {"snapshot_type": "disk"})
        )
        self.snapshots[reply["snapshot_id"]] = model.saved(full)

    def checkpoint(self, box, model):
        self.ask(box, ":checkpoint", model.state in HAS_MEMORY)
        if model.state in HAS_MEMORY:
            self.checkpoints[box.id] = model.saved()

    def rollback(self, box, model):
        choices = dict(self.snapshots)
        if box.id in self.checkpoints:
            choices["checkpoint"] = self.checkpoints[box.id]
        if not choices:
            return
        name, restart = self.random.choice(list(choices)), self.random.random() < 0.3
        self.ask(box, ":rollback", snapshot_name=name, auto_restart=restart)
        saved = choices[name]
        runs = restart or (model.state == "running" and saved.state == "suspended")
        self.boxes[box.id] = replace(saved, state="running" if runs else saved.state)

    def clone(self, *_):
        if self.snapshots:
            name = self.random.choice(list(self.snapshots))
            self.admit(self.api.create(snapshot=name).id, self.snapshots[name])
            self.make_room()

    def forget(self, *_):
        if self.snapshots:
            name = self.random.choice(list(self.snapshots))
            expect(self.api.request("DELETE", f"/v1/snapshots/{name}"), 204)
            del self.snapshots[name]

    def delete(self, box, _):
        box.delete()
        del self.boxes[box.id]
        self.checkpoints.pop(box.id, None)

    def restart(self, *_):
        self.server.stop(self.random.choice([signal.SIGTERM, signal.SIGKILL]))
        self.server.start_again(*self.flags)
