"""What E2B's clients are told when there is no room. They wait only if they read these words."""

from accounts import ORGS, new_key, new_org
from e2b_wire import E2b, refusal

from client import expect

WORDS = "maximum number of concurrent"


def assert_told_to_wait(response):
    assert WORDS in refusal(response, 429)
    assert int(response.headers["Retry-After"]) > 0


def assert_one_runs_at_a_time(client):
    paused = client.create()
    assert client.post(f"/sandboxes/{paused.id}/pause").status_code == 204
    running = client.create()
    assert_told_to_wait(client.attempt())
    assert_told_to_wait(client.post(f"/sandboxes/{running.id}/fork"))
    assert_told_to_wait(client.post(f"/sandboxes/{paused.id}/connect"))
    assert WORDS not in client.attempt(memoryMB=2048).json()["message"]

    assert client.delete(f"/sandboxes/{running.id}").status_code == 204
    assert client.post(f"/sandboxes/{paused.id}/connect").status_code == 201
    assert client.delete(f"/sandboxes/{paused.id}").status_code == 204


def test_under_a_quota(server, api):
    org = new_org(api)
    quota = {"max_running": 1, "max_memory_mib": 1024}
    expect(api.request("PUT", f"{ORGS}/{org}/quota", json=quota), 200)
    with E2b(server, new_key(api, org)["secret"]) as client:
        assert_one_runs_at_a_time(client)


def test_on_a_full_server(own_server):
    with E2b(own_server.start("--max-memory", "1200M")) as client:
        assert_one_runs_at_a_time(client)
