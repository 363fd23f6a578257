"""A sandbox's history, for the tests of it and of recordings."""

import json

from harness import eventually

from client import expect, frames


def steps_of(sandbox, kind=""):
    found, cursor = [], ""
    while cursor is not None:
        query = {"kind": kind, "limit": 200, "cursor": cursor}
        page = expect(sandbox.api.get(f"{sandbox.path}/history", params=query), 200)
        found, cursor = found + page["data"], page["next_cursor"]
    return found


def last_step(sandbox, kind="command"):
    """Once it has ended."""

    def ended():
        step = steps_of(sandbox, kind)[-1]
        return step if step["outcome"] != "running" else None

    return eventually(ended)


def checkpoint_after(sandbox, script):
    """Runs a command in a recorded sandbox, and returns its step's number."""
    sandbox.sh(script)
    eventually(lambda: last_step(sandbox)["checkpoint"])
    return last_step(sandbox)["step"]


def output_of_step(sandbox, step, **query):
    response = sandbox.api.get(f"{sandbox.path}/history/{step['step']}/output", params=query)
    assert response.status_code == 200, response.content
    return response.content


def org_events(api, last_event_id=None):
    """Those so far, each with its place in the stream."""
    headers = {"Last-Event-ID": last_event_id} if last_event_id else {}
    with api.http.stream("GET", "/v1/events?follow=false", headers=headers) as response:
        assert response.status_code == 200, response.read()
        events = [(fields["id"], json.loads(fields["data"])) for fields in frames(response)]
    for _, event in events:
        api.contract.validator("#/components/schemas/OrgEvent").validate(event)
    return events
