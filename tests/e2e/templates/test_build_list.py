"""The list of builds."""

from accounts import new_client
from harness import eventually, unique_name
from images import finish_build, start_build

from client import expect


def listed(api, **query):
    return expect(api.get("/v1/builds", params=query), 200)


def waiting_build(api, prefix=""):
    """It waits for a context that never comes, and so needs no sandbox."""
    body = {"dockerfile": "FROM seed", "context": True}
    reply = api.post(f"{prefix}/v1/templates/{unique_name()}/builds", json=body)
    return expect(reply, 202)["job_id"]


def test_a_key_sees_the_builds_that_it_may_read_newest_first(api, stranger):
    project = unique_name()
    member = new_client(api)
    scoped = new_client(api, project=project)
    made = [waiting_build(api), waiting_build(scoped), waiting_build(api, "/admin/api")]
    for job_id in made:
        expect(api.post(f"/v1/builds/{job_id}:cancel"), 202)
    plain, of_project, shared = made

    def seen_by(client):
        return [build["job_id"] for build in listed(client)["data"] if build["job_id"] in made]

    assert seen_by(api) == [shared, of_project, plain]
    assert seen_by(member) == [of_project, plain]
    assert seen_by(scoped) == [of_project]
    assert seen_by(stranger) == []
    cursor = listed(api, limit=2)["next_cursor"]
    assert listed(api, limit=1, cursor=cursor)["data"][0]["job_id"] == plain


def test_it_shows_a_builds_state_but_not_its_log(api):
    path = start_build(api, unique_name(), dockerfile="FROM seed\nRUN sleep 999")
    eventually(lambda: listed(api)["data"][0]["state"] == "running")
    eventually(lambda: expect(api.get(path, params={"log_offset": 0}), 200)["log"])
    expect(api.post(f"{path}:cancel"), 202)
    whole = finish_build(api, path)
    assert (whole["state"], bool(whole["log"])) == ("cancelled", True)
    assert listed(api)["data"][0] == {**whole, "log": "", "log_offset": 0}
