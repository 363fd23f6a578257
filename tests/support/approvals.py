"""Requests that wait for a person, and their answers."""

from concurrent.futures import ThreadPoolExecutor

from harness import eventually

from client import expect

_requests = ThreadPoolExecutor(100)


def meanwhile(function, *arguments, **options):
    return _requests.submit(function, *arguments, **options)


def questions(api, sandbox=None):
    only = {"sandbox_id": sandbox.id} if sandbox else {}
    return expect(api.get("/v1/approvals", params=only), 200)["data"]


def await_questions(sandbox, count=1):
    eventually(lambda: len(questions(sandbox.api, sandbox)) == count)
    return questions(sandbox.api, sandbox)


def approve(api, question, status=204, **consent):
    expect(api.post(f"/v1/approvals/{question['id']}:approve", json=consent), status)


def reject(api, question, status=204):
    expect(api.post(f"/v1/approvals/{question['id']}:reject"), status)
