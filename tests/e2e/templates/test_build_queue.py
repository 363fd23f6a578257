"""Builds wait for room under a quota and on a full server."""

import pytest
from accounts import ORGS, new_client, new_org
from harness import eventually, unique_name
from images import finish_build, start_build

from client import expect

TWO_STAGES = """
FROM seed AS first
RUN echo made >/made
FROM seed
RUN echo own >/own
COPY --from=first /made /copied
RUN cat /own /copied >/both
"""


def member_under(api, **quota):
    org = new_org(api)
    expect(api.request("PUT", f"{ORGS}/{org}/quota", json=quota), 200)
    return new_client(api, org)


def start(api, dockerfile="FROM seed\nRUN true", **body):
    return start_build(api, unique_name(), dockerfile=dockerfile, **body)


def await_log(api, path, words):
    eventually(lambda: words in expect(api.get(path, params={"log_offset": 0}), 200)["log"])


def cancel(api, path):
    expect(api.post(f"{path}:cancel"), 202)
    assert finish_build(api, path)["state"] == "cancelled"


@pytest.mark.main_path
def test_a_build_of_two_stages_waits_for_a_quota_of_one(api):
    member, name = member_under(api, max_running=1), unique_name()
    holder = member.create()
    path = start_build(member, name, dockerfile=TWO_STAGES)
    await_log(member, path, "max_running is 1")
    holder.delete()
    build = finish_build(member, path)
    assert build["state"] == "succeeded", build
    made = member.create(template=name)
    assert made.sh("cat /both") == "own\nmade"
    made.delete()


def test_waiting_builds_hold_up_no_other_organisation_and_can_be_cancelled(api):
    members = [member_under(api, max_sandboxes=1) for _ in range(2)]
    holders = [member.create() for member in members]
    waiting = [(member, start(member)) for member in members for _ in range(2)]
    for member, path in waiting:
        await_log(member, path, "waiting for room")
    behind = start(members[0])
    await_log(members[0], behind, "waiting for earlier builds")

    assert finish_build(api, start(api, "FROM seed"))["state"] == "succeeded"
    assert expect(members[0].get(behind), 200)["state"] == "pending"
    for member, path in [(members[0], behind), *waiting]:
        cancel(member, path)
    for member, holder in zip(members, holders, strict=True):
        assert member.sandbox_ids() == [holder.id]
        holder.delete()


def test_a_build_that_no_wait_would_help_fails(api):
    member = member_under(api, max_memory_mib=256)
    build = finish_build(member, start(member))
    assert build["state"] == "failed"
    assert "alone would exceed the organisation's quota: max_memory_mib is 256" in str(build)


def test_the_queue_is_bounded(api, stranger):
    body = {"dockerfile": "FROM seed", "context": True}
    replies = [stranger.post("/v1/templates/many/builds", json=body) for _ in range(33)]
    assert "maximum number of concurrent builds" in expect(replies.pop(), 429)["message"]
    for reply in replies:
        cancel(stranger, f"/v1/builds/{expect(reply, 202)['job_id']}")
    assert finish_build(stranger, start(stranger, "FROM seed"))["state"] == "succeeded"


@pytest.mark.parametrize("limit", [("--max-sandboxes", "1"), ("--max-memory", "1200M")])
def test_a_build_waits_for_a_full_server(own_server, limit):
    api = own_server.start(*limit).api
    holder = api.create()
    path = start(api, f"FROM seed\nRUN echo {unique_name()}")
    await_log(api, path, "waiting for room")
    holder.delete()
    build = finish_build(api, path)
    assert build["state"] == "succeeded", build
