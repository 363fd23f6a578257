"""A list obeys its filters, and no route ignores a query parameter."""

import re
import uuid

import pytest
from e2b_wire import E2b, refusal
from harness import plain_client, succeed

from client import details, expect

PREFIXES = {
    "webhook_id": "wh_",
    "sandbox_id": "sbx_",
    "session_id": "pss_",
    "operation_id": "op_",
    "job_id": "bld_",
    "key_id": "key_",
    "node_id": "node_",
    "pool_id": "pool_",
}


def ids(api, query):
    return [each["id"] for each in expect(api.get(f"/v1/sandboxes?{query}"), 200)["data"]]


@pytest.mark.main_path
def test_sandboxes_are_filtered(api):
    dev = api.create(name="dev é", metadata={"team": "a", "n": 7, "a b&c": True})
    other = api.create(name="dev", metadata={"team": "b"})
    [fork] = dev.fork()
    other.do("pause")
    fork.do("kill")
    for query, wanted in {
        "state=paused": [other],
        "state=paused,stopped": [fork, other],
        "state=suspended": [],
        "name=dev": [other],
        "name=dev+%C3%A9": [dev],
        "name=": [],
        "metadata.team=a": [fork, dev],
        "metadata.team=a&state=running": [dev],
        "metadata.n=7&metadata.a+b%26c=true": [fork, dev],
        "metadata.team=a&metadata.n=8": [],
        "metadata.absent=": [],
    }.items():
        assert ids(api, query) == [box.id for box in wanted], query

    first = expect(api.get("/v1/sandboxes?metadata.team=a&limit=1"), 200)
    assert ids(api, f"metadata.team=a&cursor={first['next_cursor']}") == [dev.id]

    dev.delete()
    assert [(each["id"], each["name"]) for each in fork.info()["ancestors"]] == [(dev.id, "dev é")]


def test_a_match_is_found_behind_many_that_do_not_match(server, api):
    box = api.create(name="needle")
    box.do("kill")
    server.sql("CREATE TABLE hay AS SELECT * FROM sandboxes WHERE id = ?", box.id)
    try:
        for number in range(150):
            other = f"sbx_{uuid.UUID(int=2**128 - 1 - number)}"
            server.sql("UPDATE hay SET id = ?, place = NULL, name = 'hay'", other)
            server.sql("INSERT INTO sandboxes SELECT * FROM hay")
        assert ids(api, "name=needle&limit=1") == [box.id]
        assert len(set(ids(api, "name=hay&limit=1000"))) == 150
    finally:
        server.sql("DELETE FROM sandboxes WHERE name = 'hay'")
        server.sql("DROP TABLE hay")


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("status=paused", "status"),
        ("State=paused", "State"),
        ("metadata.=a", "metadata."),
        ("state=asleep", "state"),
        ("state=", "state"),
        ("state=paused&state=stopped", "state"),
    ],
)
def test_a_filter_that_is_not_understood_is_refused(api, query, field):
    assert details(expect(api.get(f"/v1/sandboxes?{query}"), 400))["field"] == field


def operations_of(document):
    """Each as its method, a path that names nothing, and its query parameters."""
    for template, operations in document["paths"].items():
        path = re.sub(
            r"{(\w+)}", lambda part: PREFIXES.get(part[1], "") + str(uuid.uuid4()), template
        )
        for method, operation in operations.items():
            parameters = operation["parameters"]
            yield method, path, {each["name"] for each in parameters if each["in"] == "query"}


@pytest.mark.main_path
def test_every_route_takes_exactly_its_documented_parameters(server):
    with plain_client(server, server.token) as client:
        for method, path, documented in operations_of(client.get("/openapi.json").json()):
            if "/proxy" in path:  # its query is the guest's
                continue
            reply = client.request(method, f"{path}?no_such=1")
            assert reply.status_code == 400, (method, path, reply.text)
            if method != "head":
                [listed] = re.findall(r"'no_such'; this route takes ([^\"]*)", reply.text)
                assert set(listed.split(", ")) - {"none", "metadata.*"} == documented, path


def test_e2bs_routes_refuse_an_unknown_parameter(server):
    with E2b(server) as e2b:
        assert "'name'" in refusal(e2b.get("/v2/sandboxes?name=dev"), 400)
        assert "twice" in refusal(e2b.get("/v2/sandboxes?state=paused&state=running"), 400)


def test_nodes_are_listed_as_any_other_collection(server, api):
    page = expect(api.get("/admin/api/v1/nodes?limit=1"), 200)
    assert ([node["id"] for node in page["data"]], page["next_cursor"]) == (["local"], None)
    assert b"local" in succeed(server, "node", "ls").stdout
