"""The routes of E2B's API description that today's SDKs do not call."""

import re

import pytest
from accounts import new_key, new_org
from e2b_wire import Draft, E2b, refusal
from harness import ROOT, succeed, unique_name
from peers import BUILT


@pytest.fixture
def e2b(server, api):
    with E2b(server) as client:
        yield client


@pytest.fixture
def other(server, api):
    with E2b(server, new_key(api, new_org(api))["secret"]) as client:
        yield client


def described_routes():
    """The newest SDK has a module for each, which is generated from E2B's description."""
    for module in BUILT.glob("e2b-newest/lib/*/site-packages/e2b/api/client/api/*/[!_]*.py"):
        method, path = re.search(
            r'"method": "(\w+)",\s+"url": f?"([^"]+)"', module.read_text()
        ).groups()
        yield f"{method.upper()} {re.sub('{[^}]*}', '{}', path)}"


def test_a_route_is_refused_only_if_the_manual_lists_it_as_missing(other):
    manual = (ROOT / "docs/e2b.md").read_text()
    table = re.search(r"### Missing routes\n(.*?)\n#", manual, re.DOTALL)[1]
    listed = {re.sub("{[^}]*}", "{}", each) for each in re.findall("`([A-Z]+ /[^`]*)`", table)}
    routes = set(described_routes())
    assert len(routes) > 40

    def is_refused(route):
        method, path = route.replace("{}", "absent").split()
        return other.request(method, path).status_code == 501

    assert {route for route in routes if is_refused(route)} == routes & listed


def test_the_older_routes_for_sandboxes(e2b):
    made = e2b.create(timeout=600, metadata={"kind": "old"})
    path = f"/sandboxes/{made.id}"

    def listed(**query):
        return [each["sandboxID"] for each in e2b.get("/sandboxes", params=query).json()]

    def ends_after_refresh(duration):
        assert e2b.post(f"{path}/refreshes", json={"duration": duration}).status_code == 204
        return e2b.get(path).json()["endAt"]

    assert (listed(metadata="kind=old"), listed(metadata="kind=new")) == ([made.id], [])
    assert e2b.get(path).json()["endAt"] == ends_after_refresh(1) < ends_after_refresh(3600)
    assert refusal(e2b.post(f"{path}/resume", json={}), 409)
    e2b.post(f"{path}/pause")
    assert listed(metadata="kind=old") == []
    assert e2b.post(f"{path}/resume", json={"timeout": 600}).status_code == 201
    assert made.sh("echo up") == "up"


def test_a_log_is_filtered_and_cut(e2b):
    made = e2b.create()
    for script in (": first", ": second " + "é" * 2000):
        made.sh(script)
    path = f"/v2/sandboxes/{made.id}/logs"

    def messages(**query):
        return [each["message"][:24] for each in e2b.get(path, params=query).json()["logs"]]

    create, first, second = messages()
    assert (first, second) == ("command: sh -c : first", "command: sh -c : second ")
    assert messages(limit=1) == [create]
    assert messages(limit=2, direction="backward") == [second, first]
    assert (messages(search="first"), messages(level="warn")) == ([first], [])
    assert messages(cursor=2**50) == messages(cursor=1, direction="backward") == []
    assert len(e2b.get(path).json()["logs"][-1]["message"].encode()) <= 1000
    for query in ({"level": "loud"}, {"direction": "up"}, {"cursor": "-1"}):
        assert refusal(e2b.get(path, params=query), 400)


def build(client, name, value):
    draft = Draft(client, name)
    steps = [{"type": "ENV", "args": ["VALUE", value]}]
    assert client.post(f"/v2{draft.path}", json={"fromTemplate": "base", "steps": steps}).is_success
    assert draft.outcome() == "ready"


def publish(client, name, public=True):
    return client.patch(f"/v2/templates/{name}", json={"public": public})


def test_only_what_an_admin_has_published_is_seen(server, e2b, other):
    name = unique_name()

    def seen_by(client):
        return len(client.get(f"/templates/{name}").json().get("builds", []))

    def shared_tags():
        return other.get(f"/templates/{name}/tags").json()

    build(e2b, name, "untagged")
    build(e2b, name, "published")
    assert refusal(publish(other, name), 404)
    assert publish(e2b, name).json() == {"names": [name]}
    assert (seen_by(e2b), seen_by(other)) == (2, 1)
    assert name in [each["templateID"] for each in other.get("/default-templates").json()]
    assert other.get("/templates").json() == []
    assert refusal(publish(other, name, public=False), 403)

    before = shared_tags()
    build(e2b, name, "later")
    assert shared_tags() == before
    assert publish(e2b, name).is_success
    assert shared_tags() != before
    assert seen_by(other) == 1
    assert publish(e2b, name, public=False).is_success
    assert (seen_by(e2b), seen_by(other)) == (3, 0)


def test_publishing_leaves_other_shared_templates_alone(server, e2b):
    name = unique_name()
    succeed(server, "template", "tag", "--shared", "seed", f"{name}:latest")
    assert refusal(publish(e2b, name, public=False), 403)
    build(e2b, name, "own")
    for public in (True, False):
        assert "another template is shared" in refusal(publish(e2b, name, public), 409)
    succeed(server, "template", "rm", "--shared", name)
