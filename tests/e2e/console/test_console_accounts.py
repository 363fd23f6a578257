"""Keys, secrets and templates in the console, where a scope decides what a thing is."""

import re

import browsing
import pytest
from accounts import ORGS, new_client, new_key
from browsing import MARKUP, Visitor, answer, dialog_of, follow, press, row, see
from egress import store_secret
from harness import unique_name

from client import expect

browser, visitor = browsing.browser, browsing.visitor


def test_templates_of_one_name_are_told_apart(visitor, api):
    name, project = unique_name(), unique_name()
    member = new_client(api, project=project)
    wide = expect(api.post("/v1/templates", json={"name": name}), 201)
    expect(member.post("/v1/templates", json={"name": name}), 201)
    page = visitor.open("templates", key=member.key)
    see(row(page, name)).to_have_count(2)
    assert row(page, name).filter(has_text="organisation").get_by_role("button").count() == 0

    page = visitor.open("templates")
    see(row(page, name)).to_have_count(2)
    press(row(page, f"project {project}"), f"Delete {name}")
    see(dialog_of(page)).to_contain_text(f"Delete {name} (project {project})?")
    answer(page, "Delete")
    see(row(page, name)).to_have_count(1)
    assert expect(member.get(f"/v1/templates/{name}"), 200)["id"] == wide["id"]


def test_revoking_a_secret_says_which_takes_over(visitor, api):
    name, project = unique_name(), unique_name()
    store_secret(api, "wide", "wide.test", name=name)
    store_secret(api, "unrelated", "a.test", name=name, scope={"project": unique_name()})
    store_secret(api, "middle", "middle.test", name=name, scope={"project": project})
    store_secret(api, "narrow", "a.test", name=name, scope={"project": project, "user": "u"})
    page = visitor.open("secrets", key=new_key(api, project=project)["secret"])
    see(row(page, name)).to_have_count(3)
    assert row(page, name).filter(has_text="organisation").get_by_role("button").count() == 0
    for own, heir, host in (
        (f"project {project}, user u", f"project {project}", "middle.test"),
        (f"project {project}", "organisation", "wide.test"),
    ):
        press(row(page, own), f"Revoke {name}")
        see(dialog_of(page)).to_contain_text(f"Revoke {name} ({own})?")
        see(dialog_of(page)).to_contain_text(f"{name} ({heir}) takes over")
        see(dialog_of(page)).to_contain_text(host)
        answer(page, "Revoke")
        see(row(page, own)).to_have_count(0)

    page = visitor.open("secrets")
    press(row(page, name).filter(has_text="organisation"), f"Revoke {name}")
    see(dialog_of(page)).to_contain_text("refused from now on")


@pytest.mark.slow
def test_a_long_list_is_shown_whole_in_pages(visitor, stranger):
    for number in range(1001):
        store_secret(stranger, "value", "a.test", name=f"S{number}")
    page = visitor.open("secrets", key=stranger.key)
    for position in ("1 to 500 of 1,001", "501 to 1,000 of 1,001"):
        see(page.locator(".pager")).to_contain_text(position)
        page.locator(".pager button", has_text="Next").click()
    see(page.locator("tbody tr")).to_have_text([re.compile("^S1000")])


def paste(page, field, text):
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    field.press("Control+V")


def test_a_pasted_secret_with_line_breaks_is_refused(visitor, api):
    name, page = unique_name(), visitor.open("secrets")
    press(page, "New secret")
    dialog_of(page).get_by_label("Name").first.fill(name)
    page.get_by_label("Hosts").fill("a.test")
    value = page.get_by_label("Value")
    paste(page, value, "first\r\nsecond")
    press(page, "Store")
    assert "line breaks" in value.evaluate("input => input.validationMessage")
    assert expect(api.get("/v1/secrets", params={"name": name}), 200)["data"] == []
    paste(page, value, "one line\r\n")
    see(value).to_have_value("one line")
    answer(page, "Store")


def test_a_new_key_says_what_it_opens_and_stays_until_it_is_copied(visitor, api):
    page = visitor.open()
    follow(page, "Keys")
    press(page, "New key")
    see(dialog_of(page)).to_contain_text("it opens the whole organisation")
    page.get_by_label("Project").fill("shop")
    see(dialog_of(page)).to_contain_text("of the project shop and of all its users")
    dialog_of(page).get_by_label("Name").fill(MARKUP)
    page.keyboard.press("Enter")
    shown = page.get_by_role("dialog", name="Your new key")
    see(shown).to_be_visible()
    for key in ("Enter", "Escape", "Escape", "Escape"):
        page.keyboard.press(key)
    page.go_back()
    see(shown.get_by_role("button", name="Done")).to_be_disabled()
    page.keyboard.press("Control+C")
    answer(page, "Done")
    made = api.with_key(page.evaluate("navigator.clipboard.readText()"))
    assert expect(made.get("/v1/system"), 200)["key"]["project"] == "shop"
    expect(made.get(ORGS), 403)

    follow(page, "Keys")
    press(page, f"Revoke {MARKUP}")
    answer(page, "Revoke")
    see(row(page, MARKUP)).to_contain_text("revoked")
    expect(made.get("/v1/system"), 401)


@pytest.mark.slow
def test_revoking_the_last_admin_key_is_warned_of(browser, own_server):
    api = own_server.start().api
    own = expect(api.get("/v1/system"), 200)["key"]["id"]
    for org in expect(api.get(ORGS), 200)["data"]:  # earlier tests have used this data folder
        keys = f"{ORGS}/{org['id']}/api-keys"
        for key in expect(api.get(keys), 200)["data"]:
            if key["admin"] and key["id"] != own:
                expect(api.request("DELETE", f"{keys}/{key['id']}"), 204)
    spare = new_key(api, name="spare", admin=True)
    with Visitor(browser, own_server) as visitor:
        page = visitor.open("keys")
        press(page, "Revoke token file")
        see(dialog_of(page)).to_contain_text("You are signed in with this key.")
        see(dialog_of(page)).not_to_contain_text("last admin key")
        answer(page, "Cancel")
        press(page, "Revoke spare")
        answer(page, "Revoke")
        expect(api.with_key(spare["secret"]).get("/v1/system"), 401)
        press(page, "Revoke token file")
        see(dialog_of(page)).to_contain_text("This is the last admin key.")
