"""Policies that change, and gateways, sandboxes and servers that come and go."""

import os
import signal
import socket
import threading
from contextlib import suppress

import pytest
from egress import Plugged, audit, bearer_rule, policy, set_policy, store_secret
from harness import eventually, gateway_pid
from http_ends import Cut, Wire, spawn
from origins import CLIENT_FIRST, NAMELESS, connect, curl, echoes, fetch, talk, trusting
from outside import restart_gateway

from client import WAIT, expect

TEMPLATE = "/admin/api/v1/templates/seed"


@pytest.mark.main_path
def test_g40_tightening_cuts_the_flows_that_it_affects_and_no_others(link, outside, origin, decoy):
    link.allow(origin.name, decoy.name, origin.address, decoy.address)
    origin.hold()
    with (
        Wire(link.connect(origin.address, CLIENT_FIRST)) as doomed,
        Wire(link.connect(decoy.address, CLIENT_FIRST)) as spared,
        link.connect(origin.address, CLIENT_FIRST, socket.SOCK_DGRAM) as datagrams,
        connect(link, origin, "h2") as doomed_client,
        connect(link, decoy) as spared_client,
    ):
        download = doomed_client.open("/endless", method="GET", end=True)
        far = origin.next_stream()
        far.begin()
        far.write(b"one")
        datagrams.send(b"before")
        assert (download.take(3), datagrams.recv(99)) == (b"one", b"before")
        assert echoes(doomed)
        assert echoes(spared)
        assert spared_client.get().status == 200
        opened = len(decoy.connections)

        link.allow(decoy.name, decoy.address)
        datagrams.send(b"after")
        assert far.wire.some() == b""
        assert not echoes(doomed)
        with pytest.raises(Cut):
            download.finish()
        assert doomed_client.get().status == 403
        assert echoes(spared)
        assert spared_client.get().status == 200
        assert len(decoy.connections) == opened
    assert origin.datagrams == [b"before"]


def test_g40_removing_an_exemption_cuts_its_flows(link, outside, origin):
    link.allow(origin.name, exempt=[origin.name])
    with connect(link, origin, context=trusting(outside)) as client:
        assert client.get("/before").status == 200
        link.allow(origin.name)
        with pytest.raises(Cut):
            client.get("/after")
    assert [request.target for request in origin.requests] == ["/before"]


def test_g40_nothing_sent_after_the_change_arrives_however_it_races(link, origin):
    applied, stop = threading.Event(), threading.Event()

    def hammer():
        while not stop.is_set():
            with suppress(OSError), Wire(link.connect(origin.address, CLIENT_FIRST)) as wire:
                for _ in range(3):
                    wire.send(b"\0late" if applied.is_set() else b"\0early")
                    wire.some()

    link.allow(origin.address)
    threads = [spawn(hammer) for _ in range(4)]
    eventually(lambda: len(origin.connections) > 20)
    link.allow()
    applied.set()
    eventually(lambda: link.audit(kind="tcp", decision="deny", host=origin.address)[1:])
    stop.set()
    for thread in threads:
        thread.join()
    assert b"early" in origin.raw
    assert b"late" not in origin.raw


def test_g40_a_gateway_that_does_not_take_the_change_is_replaced(link, origin):
    link.allow(origin.address)
    with Wire(link.connect(origin.address, CLIENT_FIRST)) as wire:
        assert echoes(wire)
        stuck = gateway_pid(link.sandbox.id)
        os.kill(stuck, signal.SIGSTOP)
        link.allow()
        assert gateway_pid(link.sandbox.id) != stuck
        assert not echoes(wire)


def test_g41_without_a_gateway_nothing_leaves_and_without_the_server_no_secret(
    own_server, outside, origin, decoy
):
    api = own_server.start(*outside.flags).api
    secret = store_secret(api, "a-value-to-keep", decoy.name)
    rules = [bearer_rule(decoy.name, secret)]
    link = Plugged(api, network_policy=policy(origin.address, decoy.name, rules=rules))
    first = gateway_pid(link.sandbox.id)
    assert fetch(link, decoy).status == 200
    with Wire(link.connect(origin.address, CLIENT_FIRST)) as lasting:
        own_server.stop(signal.SIGKILL)
        assert echoes(lasting)
        assert fetch(link, origin, "http", "/while-away").status == 200
        waiting = connect(link, decoy).open(method="GET", end=True)
        eventually(lambda: len(decoy.connections) == 2)
        assert len(decoy.requests) == 1
        own_server.start_again(*outside.flags)
        assert echoes(lasting)
        assert gateway_pid(link.sandbox.id) == first
    assert waiting.finish().status == 200
    assert [request["authorization"] for request in decoy.requests] == [
        "Bearer a-value-to-keep"
    ] * 2
    assert "/while-away" in [record["path"] for record in link.audit()]

    own_server.stop()
    os.kill(first, signal.SIGKILL)
    eventually(lambda: gateway_pid(link.sandbox.id) is None)
    origin.connections.clear()
    with pytest.raises(TimeoutError):
        link.connect(origin.address, CLIENT_FIRST, timeout=0.5)
    assert origin.connections == []
    own_server.start_again(*outside.flags)
    eventually(lambda: talk(link, origin) == NAMELESS)

    # Other settings get new gateways.
    second = gateway_pid(link.sandbox.id)
    own_server.restart(*outside.flags, "--dns", "203.0.113.54")
    eventually(lambda: gateway_pid(link.sandbox.id) not in (None, second))
    assert fetch(link, decoy).status == 200
    link.close()


def test_g42_the_policy_is_in_force_from_the_first_packet_after_a_wake(api, origin, decoy):
    box = api.create(network_policy=policy(origin.name))
    box.start(
        f"echo up; while :; do curl -s -m 5 http://{origin.address}/ -H 'Host: {origin.name}'; done"
    )
    eventually(lambda: origin.requests)
    box.do("suspend")
    set_policy(box, policy(decoy.name))
    origin.requests.clear()
    box.do("wake")
    eventually(lambda: audit(api, sandbox_id=box.id, host=origin.name, decision="deny"))
    assert curl(box, decoy) == "200"
    box.do("stop", "start")
    assert curl(box, decoy) == "200"
    assert origin.requests == []
    box.delete()
    assert curl(api.create(), decoy) == "000"


def test_g42_lookups_stay_good_across_a_new_gateway_and_a_wake_but_not_for_others(api, origin):
    rules = policy({"domain": origin.name, "ports": [CLIENT_FIRST]})
    box, other = api.create(network_policy=rules), api.create(network_policy=rules)
    script = f"exec 3<>/dev/tcp/{origin.address}/{CLIENT_FIRST}; printf '\\0hi' >&3; head -c3 <&3"

    def is_relayed(guest):
        return guest.run(["bash", "-c", script]).stdout == b"\0hi"

    assert not is_relayed(box)
    box.sh(f"getent hosts {origin.name}")
    restart_gateway(box.id)
    assert is_relayed(box)
    box.do("suspend", "wake")
    assert is_relayed(box)
    assert not is_relayed(other)
    assert len(origin.connections) == 2


def test_a_wake_resets_the_connections_that_died_meanwhile(api, origin):
    box = api.create(network_policy=policy(origin.address))
    script = f"exec 3<>/dev/tcp/{origin.address}/{CLIENT_FIRST}; printf '\\0\\n' >&3; cat <&3"
    reader = box.start(["bash", "-c", script])
    box.do("suspend", "wake")
    assert reader.finish().exit_code == 1


def test_a_create_copies_its_templates_policy(api, origin):
    def set_default(wanted):
        expect(api.request("PATCH", TEMPLATE, json={"network_policy": wanted}), 200)

    earlier = api.create()
    set_default(policy(origin.name))
    try:
        assert expect(api.get(TEMPLATE), 200)["network_policy"]["egress"]["allow"]
        assert curl(api.create(), origin) == "200"
        assert curl(api.create(network_policy={}), origin) == "000"
        assert curl(earlier, origin) == "000"
        inherit = {"network_policy": {"mode": "inherit_template_default"}}
        assert api.operate("PATCH", earlier.path, json=inherit)["state"] == "succeeded"
        assert curl(earlier, origin) == "200"
    finally:
        set_default({})
    expect(api.get(f"{TEMPLATE}x"), 404)


def test_an_update_replaces_metadata_and_honours_if_match(api):
    box = api.create(metadata={"old": "1"})
    first = api.get(f"{box.path}/network-policy")
    assert first.json() == {"version": "v1", "tls_interception": "on", **policy()}
    body = {"metadata": {"new": 2}, "network_policy": {"mode": "set", "policy": policy("a.test")}}
    headers = {**WAIT, "If-Match": first.headers["etag"]}
    done = expect(api.request("PATCH", box.path, json=body, headers=headers), 202)["operation"]
    assert (done["kind"], done["result"]["state"]) == ("update_sandbox", "running")
    assert box.info()["metadata"] == {"new": 2}
    expect(api.request("PATCH", box.path, json=body, headers=headers), 412)
    for bad in ({"mode": "set"}, {"mode": "merge", "policy": {}}, policy("a.test")):
        expect(api.request("PATCH", box.path, json={"network_policy": bad}), 422)
    assert api.get(f"{box.path}/network-policy").json()["egress"]["allow"] == [{"domain": "a.test"}]


def test_g40_a_flow_goes_on_when_its_name_takes_the_place_of_allow_all(link, origin):
    link.allow(default="allow")
    link.resolve(origin.name)
    origin.hold()
    with connect(link, origin) as client:
        download = client.open(method="GET", end=True)
        far = origin.next_stream()
        link.allow(origin.name)
        far.respond(b"still here")
        assert download.finish().body == b"still here"


def test_a_gateway_outlives_a_server_that_stalled_and_died(own_server, outside, origin):
    link = Plugged(own_server.start(*outside.flags).api, network_policy=policy(origin.address))
    own_server.process.send_signal(signal.SIGSTOP)
    with Wire(link.connect(origin.address, 80)) as wire:
        for n in range(1500):
            wire.ask(f"GET /{n:0200} HTTP/1.1\r\nHost: {origin.address}\r\n\r\n")
    own_server.stop(signal.SIGKILL)
    assert talk(link, origin) == NAMELESS
