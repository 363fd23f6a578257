"""Events of operations and sandboxes, and statistics."""

import os
import signal
from itertools import groupby, islice

import pytest
from egress import policy
from harness import eventually, vmm_pid
from origins import CLIENT_FIRST

from client import expect

SUCCESS = ["operation.created", "operation.claimed", "operation.completed"]


def events_of(operation_id):
    return f"/v1/operations/{operation_id}/events"


def read(api, path, last_event_id=None):
    with api.follow(path, last_event_id) as events:
        return list(events)


def stats(box):
    return expect(box.api.get(f"{box.path}/stats"), 200)


@pytest.mark.main_path
def test_an_operations_events_as_pages_and_as_a_stream(api, sandbox):
    operation_id = sandbox.attempt("pause")["id"]
    path = events_of(operation_id)
    first = expect(api.get(path, params={"limit": 2}), 200)
    rest = expect(api.get(path, params={"cursor": first["next_cursor"]}), 200)
    events = first["data"] + rest["data"]
    assert (len(first["data"]), rest["next_cursor"]) == (2, None)
    assert [event["event_type"] for event in events] == SUCCESS
    assert {event["operation_id"] for event in events} == {operation_id}
    for field in ("sequence", "created_at"):
        assert [event[field] for event in events] == sorted(event[field] for event in events)

    streamed = read(api, path)
    assert streamed == [(str(event["sequence"]), event["event_type"], event) for event in events]
    for count, (cursor, _, _) in enumerate(streamed, 1):
        assert read(api, path, cursor) == streamed[count:]


def test_a_stream_follows_a_waiting_operation_to_its_end(api, sandbox):
    verbs = ("suspend", "wake", "stop", "pause")
    *_, stop, pause = (expect(api.post(f"{sandbox.path}:{verb}"), 202) for verb in verbs)
    failed = read(api, events_of(pause["operation_id"]))
    assert [name for _, name, _ in failed] == [*SUCCESS[:2], "operation.failed"]
    assert failed[-1][2]["event"]["error_code"] == "conflict"
    assert [name for _, name, _ in read(api, events_of(stop["operation_id"]))] == SUCCESS


def test_a_malformed_event_id_is_refused(api, sandbox):
    headers = {"Accept": "text/event-stream", "Last-Event-ID": "x"}
    for path in (events_of(sandbox.attempt("wake")["id"]), f"{sandbox.path}/lifecycle-events"):
        with api.http.stream("GET", path, headers=headers) as response:
            expect(response, 400)


@pytest.mark.main_path
def test_lifecycle_events_tell_of_one_sandbox_in_order_until_it_is_deleted(api, sandbox):
    path = f"{sandbox.path}/lifecycle-events"
    sandbox.do("pause")
    with api.follow(path) as events:
        seen = list(islice(events, 5))
        with api.follow(path, seen[-1][0]) as resumed:
            api.create().do("pause")
            for verb in ("suspend", "wake"):
                expect(api.post(f"{sandbox.path}:{verb}"), 202)
            sandbox.delete()
            seen += events
            assert list(resumed) == seen[5:]
    assert [name for _, name, _ in seen] == SUCCESS * 5
    assert len({cursor for cursor, _, _ in seen}) == len(seen)
    operations = [each for each, _ in groupby(data["operation_id"] for _, _, data in seen)]
    kinds = [f"{verb}_sandbox" for verb in ("create", "pause", "suspend", "wake", "delete")]
    assert [api.operation(each)["kind"] for each in operations] == kinds


def test_a_killed_vmm_is_reported(api, sandbox):
    with api.follow(f"{sandbox.path}/lifecycle-events") as events:
        os.kill(vmm_pid(sandbox.id), signal.SIGKILL)
        failure = next(data for _, name, data in events if name == "operation.failed")
    operation = api.operation(failure["operation_id"])
    assert (operation["kind"], operation["target_id"]) == ("monitor_sandbox", sandbox.id)
    assert operation["terminal_error"]["message"]
    assert (sandbox.state(), sandbox.info()["failure_code"]) == ("failed", "runtime_failure")


def test_statistics_follow_cpu_and_memory(sandbox):
    before = stats(sandbox)
    assert (before["sandbox_id"], before["net_gateway_reachable"]) == (sandbox.id, True)
    assert 0 < before["memory_current"] < 512 << 20 <= before["memory_max"] < 1024 << 20
    assert 0 < before["pids_current"] < before["pids_max"]
    quota, period = map(int, before["cpu_max"].split())
    assert quota / period == 1.5
    sandbox.sh("yes | head -c 64M > /dev/shm/big")
    assert stats(sandbox)["memory_current"] > before["memory_current"] + (48 << 20)
    sandbox.start("echo up; while :; do :; done")
    spent = stats(sandbox)["cpu_usage_usec"]
    eventually(lambda: stats(sandbox)["cpu_usage_usec"] > spent + 500_000)


@pytest.mark.main_path
def test_statistics_follow_traffic(api, origin, decoy):
    box = api.create(network_policy=policy(origin.address))
    before = stats(box)

    def grown(name):
        return stats(box)[name] - before[name]

    origin.answer(bytes(1 << 20))
    box.sh(f"head -c 200K /dev/zero | curl -so /dev/null --data-binary @- {origin.address}")
    eventually(lambda: grown("bytes_forwarded") >= 1 << 20)
    assert 200 << 10 < grown("network_tx_bytes") < 1 << 20 < grown("network_rx_bytes")
    eventually(lambda: (grown("tcp_total_connections"), grown("tcp_active_connections")) == (1, 0))

    talk = "exec 3<>/dev/{}/{}/{}; printf '\\0\\n' >&3; cat <&3"
    box.start(["bash", "-c", talk.format("tcp", origin.address, CLIENT_FIRST)])
    box.start(["bash", "-c", talk.format("udp", origin.address, CLIENT_FIRST)])
    assert (grown("tcp_active_connections"), grown("udp_active_mappings")) == (1, 1)
    assert grown("tcp_denied_connections") == 0
    box.run(["bash", "-c", talk.format("tcp", decoy.address, CLIENT_FIRST)])
    eventually(lambda: grown("tcp_denied_connections") == 1)


def test_metrics_stream_while_there_is_a_cell(api, sandbox):
    sandbox.start("echo up; while :; do :; done")
    with api.follow(f"{sandbox.path}/metrics-stream") as events:
        (_, name, first), (_, _, second) = islice(events, 2)
        assert (name, first.keys()) == ("metrics", stats(sandbox).keys())
        assert first["cpu_usage_usec"] < second["cpu_usage_usec"]
        sandbox.do("pause")
        assert stats(sandbox)["memory_current"] > 0
        sandbox.do("suspend")
        assert all(name == "metrics" for _, name, _ in events)
    for route in ("stats", "metrics-stream"):
        expect(api.get(f"{sandbox.path}/{route}"), 409)
    assert sandbox.state() == "suspended"


def test_a_datagram_is_counted_once_each_way(api, origin):
    box = api.create(network_policy=policy(origin.address))
    before = stats(box)["bytes_forwarded"]
    talk = f"exec 3<>/dev/udp/{origin.address}/{CLIENT_FIRST}; printf 12345 >&3; head -c5 <&3"
    box.run(["bash", "-c", talk])
    assert stats(box)["bytes_forwarded"] - before == 10
