"""An organisation's quota holds, whichever API servers its calls go through."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from accounts import ORGS, new_key
from durable import delete_all
from harness import eventually

from client import WAIT, expect

AMPLE = {"max_sandboxes": 99, "max_running": 99, "max_vcpu": 99, "max_memory_mib": 99 * 512}
SIZE = {"resources": {"vcpu": 1, "memory_mib": 512}}


class Tenant:
    def __init__(self, cluster):
        self.admin, slug = cluster.api, uuid.uuid4().hex
        expect(self.admin.post(ORGS, json={"name": slug, "slug": slug}), 201)
        self.path, key = f"{ORGS}/{slug}/quota", new_key(self.admin, slug)["secret"]
        self.apis = [server.api.with_key(key) for server in cluster.servers]

    def limit(self, **quota):
        expect(self.admin.request("PUT", self.path, json={**AMPLE, **quota}), 200)

    def create(self, turn=0):
        """None if it is over its quota."""
        api = self.apis[turn % 2]
        response = api.post("/v1/sandboxes", json=SIZE, headers=WAIT)
        if response.status_code == 429:
            assert "quota" in response.json()["message"]
            return None
        operation = expect(response, 202)["operation"]
        assert operation["state"] == "succeeded", operation
        return api.sandbox(operation["target_id"])


@pytest.fixture
def tenant(cluster):
    made = Tenant(cluster)
    yield made
    delete_all(made.apis[0])


@pytest.mark.parametrize("field", AMPLE)
def test_concurrent_creates_stop_at_the_quota(api, tenant, field):
    tenant.limit(**{field: 3 * AMPLE[field] // 99})
    with ThreadPoolExecutor(10) as pool:
        boxes = list(filter(None, pool.map(tenant.create, range(10))))
    assert len(boxes) == len(tenant.apis[1].sandbox_ids()) == 3
    assert api.create().state() == "running"
    boxes[0].delete()
    assert [bool(tenant.create(turn)) for turn in range(2)] == [True, False]


def test_racing_wakes_stop_at_the_quota(cluster, tenant):
    def wake(box):
        box.api.post(f"{box.path}:wake", headers=WAIT)
        return box.state()

    boxes = [tenant.create(turn) for turn in range(4)]
    for box in boxes:
        box.do("suspend")
    tenant.limit(max_running=2)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(wake, boxes)) == ["running"] * 2 + ["suspended"] * 2


def test_a_server_that_dies_among_racing_creates_leaves_the_count_right(cluster, tenant):
    def create(turn):
        with suppress(httpx.TransportError):
            tenant.apis[turn % 2].post("/v1/sandboxes", json=SIZE)

    tenant.limit(max_sandboxes=3)
    with ThreadPoolExecutor(10) as pool:
        for turn in range(10):
            pool.submit(create, turn)
        eventually(tenant.apis[1].sandbox_ids)
        cluster.servers[0].kill()
    while tenant.create(1):
        assert len(tenant.apis[1].sandbox_ids()) <= 3
    assert len(tenant.apis[1].sandbox_ids()) == 3
    tenant.apis.reverse()


def test_forks_and_wakes_count_too(cluster, tenant):
    tenant.limit(max_running=1, max_sandboxes=2)
    sleeper = tenant.create()
    expect(sleeper.api.post(f"{sleeper.path}:fork", json={"count": 1}), 429)
    sleeper.do("suspend")
    other = tenant.create(1)

    response = sleeper.api.post(f"{sleeper.path}:wake", headers=WAIT)
    if response.status_code != 429:
        assert expect(response, 202)["operation"]["terminal_error_code"] == "rate_limited"
    assert (sleeper.state(), cluster.running(sleeper)) == ("suspended", [])
    other.do("suspend")
    assert tenant.create() is None
    sleeper.do("wake")


def test_an_organisation_cannot_raise_its_own(tenant):
    tenant.limit(max_sandboxes=1)
    expect(tenant.apis[0].request("PUT", tenant.path, json=AMPLE), 403)
    assert [bool(tenant.create(turn)) for turn in range(2)] == [True, False]
