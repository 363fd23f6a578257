"""An organisation's events, as a stream and as webhooks."""

import base64
import hmac
import json
import signal
import threading

import pytest
from harness import eventually, kill_all, printed, refusal, vmm_pid
from registries import Origin
from steps import org_events

from client import expect


def types_about(box, events):
    return [event["type"] for _, event in events if event.get("sandbox_id") == box.id]


def is_signed(request, secret):
    """As the Standard Webhooks specification has a receiver check it."""
    key = base64.b64decode(secret.removeprefix("whsec_"))
    head = "{webhook-id}.{webhook-timestamp}.".format(**request.headers)
    digest = hmac.digest(key, head.encode() + request.body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}" in request.headers["webhook-signature"].split()


def bodies(receiver):
    return [json.loads(request.body) for request in receiver.received]


@pytest.mark.main_path
def test_one_stream_has_every_sandbox_and_resumes(server, api, stranger):
    first, second = api.create(), api.create()
    place, _ = org_events(api)[-1]
    first.sh("true")
    eventually(lambda: types_about(first, org_events(api, place)) == ["command.ended"])
    first.delete()
    kill_all([vmm_pid(second.id)])
    eventually(lambda: types_about(second, org_events(api, place)) == ["sandbox.failed"])
    assert types_about(first, org_events(api)) == [
        "sandbox.created",
        "command.ended",
        "sandbox.deleted",
    ]
    assert org_events(stranger) == []
    assert f"sandbox.failed  {second.id}" in printed(server, "events", "--since", "5m")


def test_a_slow_receiver_delays_no_other(server, api, outside):
    release = threading.Event()
    slow = Origin(outside, "slow.hooks.test", lambda _: (release.wait(), (204, {}, b""))[1])
    quick = Origin(outside, "quick.hooks.test", lambda _: (204, {}, b""))
    printed(server, "webhook", "create", f"https://{slow.name}/")
    secret = printed(
        server, "webhook", "create", "--event", "sandbox.*", f"https://{quick.name}/in"
    )
    try:
        box = api.create()
        box.sh("true")
        box.delete()
        eventually(lambda: len(quick.received) == 2)
        assert slow.received
        assert {body["type"] for body in bodies(quick)} == {"sandbox.created", "sandbox.deleted"}
        assert all(is_signed(request, secret) for request in quick.received)
        assert quick.values("webhook-id") == {body["id"] for body in bodies(quick)}
        assert secret not in printed(server, "webhook", "ls", "--json")
    finally:
        release.set()
        hooks = expect(api.get("/v1/webhooks"), 200)["data"]
        printed(server, "webhook", "rm", *[hook["id"] for hook in hooks])


@pytest.mark.parametrize("url", ["http://127.0.0.1:9/", "http://[::1]/", "ftp://hooks.test/"])
def test_an_address_that_is_not_allowed_is_refused(server, api, url):
    assert refusal(server, "webhook", "create", url)
    assert expect(api.get("/v1/webhooks"), 200)["data"] == []


def test_a_name_that_turns_to_a_forbidden_address_gets_nothing(server, api, outside):
    outside.host("inward.hooks.test")
    body = {"url": f"http://inward.hooks.test:{server.port}/healthz"}
    route = "/v1/webhooks/" + expect(api.post("/v1/webhooks", json=body), 201)["id"]
    outside.resolver.point("inward.hooks.test", "127.0.0.1")
    api.create()
    failures = eventually(lambda: expect(api.get(f"{route}/failures"), 200)["data"])
    expect(api.request("DELETE", route), 204)
    assert "private" in failures[0]["error"]


def test_a_failed_delivery_and_a_follower_go_on_after_a_crash(own_server, outside):
    statuses = [503]
    receiver = Origin(outside, "flaky.hooks.test", lambda _: (statuses[-1], {}, b""))
    api = own_server.start(*outside.flags).api
    body = {"url": f"https://{receiver.name}/", "events": ["sandbox.created"]}
    hook = expect(api.post("/v1/webhooks", json=body), 201)
    route = f"/v1/webhooks/{hook['id']}"
    box = api.create()
    eventually(lambda: "503" in printed(own_server, "webhook", "failures", hook["id"]))
    follower = own_server.spawn_cli(
        "events", "--follow", "--json", "--since", box.info()["created_at"]
    )
    assert json.loads(follower.stdout.readline())["type"] == "sandbox.created"

    own_server.stop(signal.SIGKILL)
    statuses.append(200)
    own_server.start_again(*outside.flags)
    eventually(lambda: expect(api.get(f"{route}/failures"), 200)["data"][0]["state"] == "delivered")
    expect(api.request("DELETE", route), 204)
    box.delete()
    with follower:
        assert json.loads(follower.stdout.readline())["type"] == "sandbox.deleted"
        follower.terminate()
    assert {body["sandbox_id"] for body in bodies(receiver)} == {box.id}
    assert len(receiver.values("webhook-id")) == 1
    assert all(is_signed(request, hook["secret"]) for request in receiver.received)
