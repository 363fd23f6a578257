"""Templates of one name in several scopes: who sees which, and who deletes which."""

import pytest
from accounts import new_client, new_org
from harness import refusal, succeed

from client import expect

SCOPES = {
    "org": {},
    "shop": {"project": "a_b"},
    "ann": {"project": "a_b", "user": "ann"},
    "lookalike": {"project": "aXb"},
    "longer": {"project": "a_b2"},
    "loner": {"user": "ann"},
}


@pytest.fixture
def team(api):
    """A key for each scope of a new organisation, and the id of its template `app`."""
    org = new_org(api)
    keys = {name: new_client(api, org, **scope) for name, scope in SCOPES.items()}
    ids = {
        name: expect(key.post("/v1/templates", json={"name": "app"}), 201)["id"]
        for name, key in keys.items()
    }
    return keys, ids


def seen_by(key, ids):
    """For each owner whose template it lists: whether that is usable, and whether deletable."""
    listed = {each["id"]: each for each in expect(key.get("/v1/templates"), 200)["data"]}
    return {
        owner: (listed[its_id]["usable"], listed[its_id]["deletable"])
        for owner, its_id in ids.items()
        if its_id in listed
    }


def test_a_key_lists_the_scopes_around_and_inside_its_own(team, stranger):
    keys, ids = team
    own, inner, outer = (True, True), (False, True), (False, False)
    assert seen_by(keys["org"], ids) == {**dict.fromkeys(SCOPES, inner), "org": own}
    assert seen_by(keys["shop"], ids) == {"org": outer, "shop": own, "ann": inner}
    assert seen_by(keys["ann"], ids) == {"org": outer, "shop": outer, "ann": own}
    assert seen_by(keys["loner"], ids) == {"org": outer, "loner": own}
    assert seen_by(stranger, ids) == {}
    assert expect(keys["org"].get(f"/v1/templates/{ids['ann']}"), 200)["scope"] == SCOPES["ann"]


def test_an_id_deletes_exactly_one_and_a_name_never_a_teammates(server, team, stranger):
    keys, ids = team
    expect(stranger.request("DELETE", f"/v1/templates/{ids['ann']}"), 404)
    expect(keys["lookalike"].request("DELETE", f"/v1/templates/{ids['ann']}"), 404)
    expect(keys["ann"].request("DELETE", f"/v1/templates/{ids['shop']}"), 403)

    as_org = {"env": {"AIRLOCK_TOKEN": keys["org"].key}}
    rows = succeed(server, "template", "ls", **as_org).stdout.decode().splitlines()
    assert [row.split()[-1] for row in rows if " project=a_b,user=ann " in row] == [ids["ann"]]
    succeed(server, "template", "rm", ids["ann"], **as_org)
    assert set(seen_by(keys["org"], ids)) == set(SCOPES) - {"ann"}

    succeed(server, "template", "rm", "app", **as_org)
    assert ids["shop"] in refusal(server, "template", "rm", "app", **as_org)
    assert set(seen_by(keys["org"], ids)) == set(SCOPES) - {"ann", "org"}


def test_an_id_opens_no_way_round_the_rules(api, team):
    keys, ids = team
    seed = expect(api.get("/v1/templates/seed"), 200)
    assert seed["deletable"] is False
    expect(api.request("DELETE", f"/v1/templates/{seed['id']}"), 403)
    expect(api.request("DELETE", f"/admin/api/v1/templates/{seed['id']}"), 409)
    expect(api.request("DELETE", f"/admin/api/v1/templates/{ids['org']}"), 404)
    expect(keys["ann"].post("/v1/templates", json={"name": ids["org"]}), 400)


def test_a_credential_is_hidden_from_a_wider_key_and_survives_its_edit(team, origin):
    keys, ids = team
    path = f"/v1/templates/{ids['ann']}"
    rule = {
        "rule_id": "login",
        "destination": {"exact_host": origin.name, "port": 443},
        "credential_header_bindings": [{"header_name": "Authorization", "value": "Bearer anns"}],
    }
    own = {"network_credential_rules": [rule]}
    expect(keys["ann"].request("PATCH", path, json={"network_policy": own}), 200)
    shown = expect(keys["org"].get(path), 200)["network_policy"]
    assert "anns" not in str(shown)
    shown["egress"]["allow"] = [{"domain": origin.name}]
    expect(keys["org"].request("PATCH", path, json={"network_policy": shown}), 200)

    expect(
        keys["ann"].request("PUT", "/v1/templates/app/tags/latest", json={"source": "seed"}), 200
    )
    box = keys["ann"].create(template="app")
    box.sh(f"curl -s https://{origin.name}/")
    box.delete()
    assert [request["authorization"] for request in origin.requests] == ["Bearer anns"]
