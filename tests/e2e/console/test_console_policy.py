"""Editing a whole policy in the console, and the secrets that it binds."""

import base64
import json
import subprocess
import time

import browsing
import pytest
from browsing import MARKUP, answer, card, dialog_of, follow, press, row, see
from egress import bearer_rule, store_secret
from harness import unique_name
from origins import fetch, received

from client import expect

browser, visitor = browsing.browser, browsing.visitor


def stored(link):
    return expect(link.api.get(f"{link.sandbox.path}/network-policy"), 200)


def plain_rule(host):
    return {
        "rule_id": MARKUP,
        "destination": {"exact_host": host},
        "credential_header_bindings": [{"header_name": "x-api-key", "value": "k-0123456789"}],
    }


def test_each_form_changes_one_thing(visitor, link, origin, shared_sandbox):
    link.allow(rules=[plain_rule(origin.name)])
    expected, page = stored(link), visitor.open(f"sandboxes/{link.sandbox.id}/egress")
    see(card(page, "Credential rules")).to_contain_text("x-api-key: [hidden]")

    press(page, "Allow a host")
    answer(page, "Allow", Host=origin.name, Methods="get, head", Paths="/docs /v1")
    press(page, "Allow a repository")
    page.get_by_label("Allow pushing too").check()
    answer(page, "Allow", Repository="https://git.test/team/app", Branches="agent/*, dev")
    press(page, "Allow a sandbox")
    answer(page, "Allow", Sandbox=shared_sandbox.id, Ports="5432", Known_as="db")
    press(page, "Deny a host")
    answer(page, "Deny", Host="DELETE 192.0.2.0/24:80,443/admin")
    press(page, "Exempt a host")
    answer(page, "Exempt", Host="*.pinned.test")
    press(page, "Add a profile")
    dialog_of(page).get_by_label("Name").fill("absent")
    press(dialog_of(page), "Add")
    see(dialog_of(page).get_by_role("alert")).to_have_text("This server has no profile 'absent'.")
    press(page, "Cancel")

    changed = stored(link)
    assert changed == expected | {
        "egress": {
            "default_action": "deny",
            "allow": [
                {"domain": origin.name, "methods": ["GET", "HEAD"], "paths": ["/docs", "/v1"]},
                {"git": "git.test/team/app", "write": True, "branches": ["agent/*", "dev"]},
                {"sandbox": shared_sandbox.id, "name": "db", "ports": [5432]},
            ],
            "deny": [
                {
                    "cidr": "192.0.2.0/24",
                    "ports": [80, 443],
                    "methods": ["DELETE"],
                    "paths": ["/admin"],
                }
            ],
        },
        "tls_interception_exemptions": [{"wildcard_domain": "*.pinned.test"}],
    }
    assert [fetch(link, origin, target=path).status for path in ("/docs/a", "/b")] == [200, 403]
    assert received(origin, "x-api-key") == ["k-0123456789"]

    for text in (
        f"GET,HEAD {origin.name}/docs,/v1",
        "git git.test/team/app:write=agent/*,dev",
        "db.sandbox.internal:5432",
        "DELETE 192.0.2.0/24:80,443/admin",
        "*.pinned.test",
    ):
        press(page, f"Remove {text}")
        see(page.get_by_role("button", name=f"Remove {text}")).to_have_count(0)
    assert stored(link) == expected


def test_the_json_editor_overwrites_nobody_and_keeps_hidden_values(visitor, link, origin):
    link.allow(rules=[plain_rule(origin.name)])
    page = visitor.open(f"sandboxes/{link.sandbox.id}/egress")
    press(page, "Edit as JSON")
    see(dialog_of(page)).to_be_visible()
    link.allow("meanwhile.test", rules=[plain_rule(origin.name)])
    press(page, "Save")
    see(dialog_of(page).get_by_role("alert")).to_contain_text("has changed since it was read")
    press(page, "Cancel")

    press(page, "Edit as JSON")
    edited = json.loads(dialog_of(page).get_by_label("Policy").input_value())
    edited["egress"]["allow"].append({"domain": origin.name})
    answer(page, "Save", Policy=json.dumps(edited))
    assert stored(link)["egress"]["allow"] == [
        {"domain": "meanwhile.test"},
        {"domain": origin.name},
    ]
    assert fetch(link, origin).status == 200
    assert received(origin, "x-api-key") == ["k-0123456789"]


@pytest.mark.main_path
def test_binding_a_secret(visitor, link, origin):
    secret = store_secret(link.api, "the-real-token", origin.name, "other.test")
    name, earlier = secret["name"], bearer_rule("other.test", secret)
    link.allow(rules=[earlier])
    page = visitor.open(f"sandboxes/{link.sandbox.id}/egress")
    see(row(page, "other.test:443")).to_contain_text(f"authorization: Bearer \u2039{name}\u203a")
    see(row(page, "other.test:443")).to_contain_text("No allow rule names it.")

    press(page, "Bind a secret")
    dialog_of(page).get_by_label("Secret", exact=True).select_option(name)
    dialog_of(page).get_by_label("Exclusive").check()
    dialog_of(page).get_by_label("Also add an allow rule").check()
    answer(page, "Bind", Path_prefix="/orders", Variable="TOKEN")
    placeholder = {"authorization": "Bearer airlock-TOKEN-placeholder"}

    def status(target, fields):
        return fetch(link, origin, target=target, fields=fields).status

    assert status("/orders/7", placeholder) == 200
    assert status("/other", {}) == 403
    assert status("/orders/7", {"authorization": "Bearer its-own"}) == 403
    press(page, f"Change the rule {name}")
    dialog_of(page).get_by_label("Exclusive").uncheck()
    answer(page, "Save")
    assert status("/orders/7", {"authorization": "Bearer its-own"}) == 200
    assert received(origin) == ["Bearer the-real-token", "Bearer its-own"]

    see(card(page, "Credential rules")).not_to_contain_text("exclusive")
    press(page, f"Remove the rule {name}")
    answer(page, "Remove")
    assert stored(link)["network_credential_rules"] == [earlier]


def test_a_secret_goes_into_a_header_in_either_way(visitor, link, origin):
    name = store_secret(link.api, "the-real-token", origin.name)["name"]
    link.allow(origin.name)
    page = visitor.open(f"sandboxes/{link.sandbox.id}/egress")
    for way, fields in {
        "A header that the gateway sets": {"Path_prefix": "/bearer"},
        "The password of Basic authentication": {"Path_prefix": "/basic", "User_name": "ann"},
    }.items():
        press(page, "Bind a secret")
        dialog_of(page).get_by_label("Secret", exact=True).select_option(name)
        dialog_of(page).get_by_label("Sent as", exact=True).select_option(way)
        answer(page, "Bind", **fields)
        fetch(link, origin, target=fields["Path_prefix"])
    basic = base64.b64encode(b"ann:the-real-token").decode()
    assert received(origin) == ["Bearer the-real-token", f"Basic {basic}"]

    link.allow()
    press(page, "Change interception")
    dialog_of(page).get_by_label("Intercept TLS").uncheck()
    answer(page, "Save")
    assert stored(link)["tls_interception"] == "off"


def test_aws_keys_are_stored_bound_and_rotated(visitor, link, origin):
    def signed():
        scope = f"{time.strftime('%Y%m%d', time.gmtime())}/us-east-1/s3/aws4_request"
        fields = {
            "authorization": "AWS4-HMAC-SHA256 "
            f"Credential=airlock-AWS_ACCESS_KEY_ID-placeholder/{scope}, "
            f"SignedHeaders=host;x-amz-content-sha256;x-amz-date, Signature={'0' * 64}",
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
            "x-amz-content-sha256": "UNSIGNED-PAYLOAD",
        }
        assert fetch(link, origin, fields=fields).status == 200
        return received(origin)[-1]

    link.allow(origin.name)
    name, page = unique_name(), visitor.open("secrets")
    press(page, "New secret")
    dialog_of(page).get_by_label("Kind", exact=True).select_option("aws")
    keys = {"Access_key_id": "AKIAFIRST", "Secret_access_key": "first-key"}
    answer(page, "Store", Name=name, Hosts=origin.name, **keys)
    see(row(page, name).get_by_role("cell", name="aws", exact=True)).to_be_visible()

    page.goto(f"{visitor.server.url}/console/#/sandboxes/{link.sandbox.id}/egress")
    press(page, "Bind a secret")
    dialog_of(page).get_by_label("Secret", exact=True).select_option(name)
    answer(page, "Bind")
    assert stored(link)["network_credential_rules"][0]["aws_signature"] == {"secret": name}
    assert "Credential=AKIAFIRST/" in signed()

    follow(page, "Secrets")
    press(page, f"Rotate {name}")
    answer(page, "Rotate", Access_key_id="AKIASECOND", Secret_access_key="second-key")
    assert "Credential=AKIASECOND/" in signed()


def test_the_settings_of_minted_secrets_reach_the_server(visitor, api):
    key = subprocess.run(["openssl", "genrsa", "2048"], capture_output=True, check=True, text=True)
    kinds = {
        "oauth2": {"Token_URL": "https://id.test/token", "Client_id": "c", "Client_secret": "s"},
        "github-app": {
            "App_id": "1",
            "Installation_id": "2",
            "Private_key": key.stdout,
            "Repositories": "app, docs",
            "Permissions": "contents=read",
            "API_URL": "https://forge.test",
        },
    }
    page = visitor.open("secrets")
    for kind, settings in kinds.items():
        name = unique_name()
        press(page, "New secret")
        dialog_of(page).get_by_label("Kind", exact=True).select_option(kind)
        answer(page, "Store", Name=name, Hosts="a.test", **settings)
        press(page, f"Rotate {name}")
        answer(page, "Rotate", **settings)
        (secret,) = expect(api.get("/v1/secrets", params={"name": name}), 200)["data"]
        assert (secret["kind"], secret["version"]) == (kind, 2)
