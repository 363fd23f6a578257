"""With an agent that lies, floods or stalls, the server stays up and bounded, and serves others."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice

import false_agents
import httpx
import pytest
from false_agents import FalseAgent
from harness import eventually, status_of

BEHAVIOURS = [
    false_agents.lie,
    false_agents.flood_unasked,
    false_agents.flood_answers,
    false_agents.flood_before_greeting,
    false_agents.stall_before_greeting,
    false_agents.stall_inside_a_frame,
    false_agents.hang_up,
]
CALLS = [
    ("POST", "/commands", {"json": {"command": ["a"]}, "headers": {"Accept": "text/event-stream"}}),
    ("GET", "/processes", {}),
    ("POST", "/files:list", {"json": {"path": "/"}}),
    ("GET", "/files/content?path=/a", {}),
    ("PUT", "/files/content?path=/a", {"content": bytes(4 << 20)}),
]
GROWTH_MAX_KIB = 160 << 10


def keep_calling(api, box, call, enough):
    """Every reply is held against the contract. A call that gets none soon is given up."""
    method, route, options = call
    with closing(api.with_key(api.key)) as client:
        while not enough.wait(0.05):
            with (
                suppress(httpx.TransportError),
                client.http.stream(method, box.path + route, timeout=2, **options) as response,
            ):
                if not response.is_closed:  # the check has read any that is JSON
                    list(islice(response.iter_raw(), 50))


@pytest.mark.parametrize("behave", BEHAVIOURS, ids=lambda each: each.__name__)
def test_a_false_agent_harms_only_its_own_sandbox(own_server, behave):
    api = own_server.start().api
    neighbour = api.create()
    held = len(own_server.descriptors())
    box = api.create()
    own_server.stop()
    with FalseAgent(box.id, behave) as agent, ThreadPoolExecutor(len(CALLS)) as callers:
        own_server.start_again()
        assert neighbour.sh("echo fine") == "fine"
        pid, enough = own_server.process.pid, threading.Event()
        before = int(status_of(pid)["VmRSS"][0])
        calls = [callers.submit(keep_calling, api, box, call, enough) for call in CALLS]
        try:
            for number in range(60):
                assert neighbour.sh(f"sleep 0.05; echo {number}") == str(number)
            api.create().delete()
        finally:
            enough.set()
        for call in calls:
            call.result()
        assert agent.connections
        if behave in (false_agents.lie, false_agents.flood_answers):
            assert len(agent.kinds_asked) >= 3  # a command, the list of processes, a file
        assert int(status_of(pid)["VmHWM"][0]) - before < GROWTH_MAX_KIB
        box.delete()
    eventually(lambda: len(own_server.descriptors()) <= held)
    assert "\x1b" not in own_server.log()
