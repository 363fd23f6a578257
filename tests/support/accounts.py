"""Organisations and their keys."""

import uuid

from client import expect

ORGS = "/admin/api/v1/orgs"


def new_org(api):
    """Returns its id."""
    return expect(api.post(ORGS, json={"name": "Other", "slug": uuid.uuid4().hex}), 201)["id"]


def new_key(api, org="default", **body):
    return expect(api.post(f"{ORGS}/{org}/api-keys", json={"name": "test", **body}), 201)


def new_client(api, org="default", **body):
    """One that has a new key."""
    return api.with_key(new_key(api, org, **body)["secret"])


def revoke(api, key):
    """`key` is what new_key returned for the default organisation."""
    expect(api.request("DELETE", f"{ORGS}/default/api-keys/{key['api_key']['id']}"), 204)
