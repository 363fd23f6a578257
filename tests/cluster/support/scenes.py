"""Steps and checks that the cluster's tests share."""

import copy
import hashlib
import os
import threading
import time
from contextlib import contextmanager

import pytest
from guest_files import Files
from harness import PATIENCE, eventually
from images import Layout, base_layer, imported, layer_of

from client import expect

EITHER_WAY = pytest.mark.parametrize("how", ["killed", "cut off"])


def through(server, handle):
    """The same sandbox, command or session, by way of this API server."""
    twin = copy.copy(handle)
    twin.api = server.api
    return twin


def take_away(cluster, part, how):
    if how == "cut off":
        cluster.lan.isolate(part.host)
    elif how == "without power":
        part.cut_power()
    else:
        assert how == "killed"
        part.kill()


def bring_back(cluster):
    cluster.site.mend()
    cluster.start()


def throughout(seconds, condition):
    """For what must not happen."""
    deadline = time.monotonic() + seconds * PATIENCE
    while time.monotonic() < deadline:
        assert condition()
        time.sleep(0.1)
    assert condition()


@contextmanager
def never_twice(cluster, box):
    """Watches the host's cgroups, rather than what the cluster says."""
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(0.02):
            seen.add(tuple(node.name for node in cluster.running(box)))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    assert max(map(len, seen)) == 1, seen


def queue(box, verb, **body):
    """Returns the operation's id, without waiting for it."""
    return expect(box.api.post(f"{box.path}:{verb}", json=body or None), 202)["operation_id"]


def progress(api, operation_id):
    return expect(api.get(f"/v1/operations/{operation_id}"), 200)


def is_final(operation):
    return operation["state"] not in ("queued", "running")


def outcome(api, operation_id, seconds=120):
    eventually(lambda: is_final(progress(api, operation_id)), seconds)
    return progress(api, operation_id)


def failures(box):
    """The events of its operations that failed."""
    with box.api.follow(f"{box.path}/lifecycle-events?follow=false") as events:
        return [data["event"] for _, _, data in events if data["event_type"] == "operation.failed"]


def touch(box):
    """A call that only the sandbox's node can answer."""
    return Files(box).attempt("stat", path="/")


def assert_retryable(response):
    assert expect(response, 503)["retryable"]


def fill(box, path, size):
    """With bytes that neither compress nor are anywhere else."""
    data = os.urandom(size)
    assert Files(box).put(path, data).is_success
    box.sh("sync")
    return data


def has(box, path, data):
    return box.sh(f"md5sum <{path}").split()[0] == hashlib.md5(data).hexdigest()


def has_on_disk(box, path, data):
    """The read is direct, or restored memory could hide a wrong disk."""
    digest = box.sh(f"dd if={path} iflag=direct bs=1M status=none | md5sum").split()[0]
    return digest == hashlib.md5(data).hexdigest()


def small_template(server, folder, note):
    """BusyBox, with the note in /note."""
    image = Layout(folder).image(base_layer(), layer_of(("note", note.encode())))
    return imported(server, image)
