"""Policies and decisions in the console: what it says is what the gateway does."""

import re

import browsing
import pytest
from browsing import answer, card, press, row, see
from egress import Plugged, audit, policy, set_policy
from harness import eventually, unique_name
from http_ends import Wire
from origins import fetch

from client import expect

browser, visitor = browsing.browser, browsing.visitor


def allowed(link):
    return expect(link.api.get(f"{link.sandbox.path}/network-policy"), 200)["egress"]["allow"]


@pytest.mark.main_path
def test_allowing_a_denied_host_loses_no_other_change(visitor, link, origin):
    link.allow(deny=["barred.test"])
    page = visitor.open(f"sandboxes/{link.sandbox.id}/egress")
    see(card(page, "Policy")).to_contain_text("barred.test")
    link.lookup("barred.test")
    assert fetch(link, origin).status == 403
    see(row(page, "barred.test")).to_contain_text("deny")
    assert row(page, "barred.test").get_by_role("button").count() == 0

    changes = [policy("meanwhile.test", deny=["barred.test"])]

    def overtake(route):
        if route.request.method == "PATCH" and changes:
            set_policy(link.sandbox, changes.pop())
        route.continue_()

    page.route(f"**{link.sandbox.path}", overtake)
    press(page, f"Allow {origin.name}:443")
    see(row(page, origin.name)).to_contain_text("Allowed")
    egress = expect(link.api.get(f"{link.sandbox.path}/network-policy"), 200)["egress"]
    assert egress["allow"] == [
        {"domain": "meanwhile.test"},
        {"domain": origin.name, "ports": [443]},
    ]
    assert egress["deny"] == [{"domain": "barred.test"}]
    assert fetch(link, origin).status == 200


def test_a_rule_opens_only_its_port(visitor, link, origin):
    link.allow()
    page = visitor.open(f"sandboxes/{link.sandbox.id}/egress")
    press(page, "Allow a host")
    answer(page, "Allow", Host=origin.name, Ports="443")
    assert fetch(link, origin, "https").status == 200
    assert fetch(link, origin, "http").status == 403


def test_a_second_click_on_remove_takes_no_second_rule(visitor, link):
    link.allow("a.test", "b.test", "c.test")
    page = visitor.open(f"sandboxes/{link.sandbox.id}/egress")
    page.get_by_role("button", name="Remove a.test").click()
    see(card(page, "Policy").locator("del")).to_have_text("a.test")
    for click_count in (2, 1):  # the end of a double click, and a slower one
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
    page.mouse.move(0, 0)
    see(card(page, "Policy")).not_to_contain_text("a.test")
    link.sandbox.do("pause")  # it ends after any change that was queued
    assert allowed(link) == [{"domain": "b.test"}, {"domain": "c.test"}]


def test_rows_say_what_the_policy_of_the_moment_allows(visitor, link, origin):
    link.allow()
    origin.name = origin.alias(f"{unique_name()}.shop.test")
    page = visitor.open("egress")
    link.lookup(origin.name)
    press(page, f"Allow {origin.name}")
    answer(page, "Allow", Ports="8443")
    see(page.get_by_role("status")).to_contain_text(f"allows {origin.name} on port 8443.")
    verdict = row(page, origin.name).filter(has_text="deny").locator(".remedy")
    see(verdict).to_have_text("Allowed on port 8443")
    assert link.resolve(origin.name)
    assert fetch(link, origin, port=8443).status == 200

    link.allow()
    see(verdict).to_have_text("Allow")
    link.allow("*.shop.test")
    see(verdict).to_have_text("Allowed on ports 80, 443")
    link.allow("*.shop.test", deny=[origin.name])
    see(verdict).to_have_text("A deny rule applies")

    narrow = {"domain": origin.name, "paths": ["/docs"]}
    for rule in (narrow, {"git": f"{origin.name}/team"}):
        link.allow(deny=[narrow])
        see(verdict).to_have_text("Allow")
        link.allow(rule)
        see(verdict).to_have_text("Allowed in part")


def test_records_name_their_sandbox_and_offer_nothing_once_it_is_gone(visitor, api):
    name, barred = unique_name(), f"{'long-' * 11}name.test"
    link = Plugged(api, name=name, network_policy=policy(deny=[barred]))
    link.lookup("wanted.test")
    link.lookup(barred)
    page = visitor.open("egress")
    see(row(page, name).get_by_role("button")).to_have_count(1)
    reason = row(page, name).get_by_role("cell", name="is denied by the rule")
    assert reason.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    see(row(page, name).get_by_role("button")).to_be_in_viewport(ratio=1)
    link.close()
    see(row(page, f"{name} (deleted)")).to_have_count(2)
    assert row(page, name).get_by_role("button").count() == 0


def test_a_guest_chooses_neither_the_markup_nor_the_rule(visitor, link, origin):
    link.allow()
    page = visitor.open("egress")
    fetch(link, origin, "http", target="/<b/id=injected>", port=8080)
    see(row(page, f"{origin.name}:8080")).to_contain_text("/<b/id=injected>")

    page.get_by_role("button", name=f"Allow {origin.name}:8080").hover()
    for name in ("*.test", "<b/id=injected>.test", "late.test"):
        link.lookup(name)
    eventually(lambda: audit(link.api, host="late.test"))
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: "/v1/audit" in request.url)
    assert row(page, "late.test").count() == 0
    press(page, f"Allow {origin.name}:8080")
    see(row(page, f"{origin.name}:8080")).to_contain_text("Allowed")
    assert allowed(link) == [{"domain": origin.name, "ports": [8080]}]

    page.mouse.move(0, 0)
    see(row(page, "late.test")).to_be_visible()
    see(row(page, "id=injected>.test")).to_be_visible()
    assert page.get_by_role("button", name=re.compile(r"Allow .*[*<]")).count() == 0


@pytest.mark.slow
def test_dropped_detail_is_named(visitor, link, origin):
    def flood():
        wire.send("".join(f"GET /{n} HTTP/1.1\r\nHost: flood.test\r\n\r\n" for n in range(400)))
        assert {wire.reply().status for _ in range(400)} == {403}
        page.reload()
        see(page.locator("tbody tr").first).to_be_visible()
        return row(page, "not kept: path").count()

    link.allow()
    link.lookup("first.test")
    page = visitor.open(f"sandboxes/{link.sandbox.id}/egress")
    with Wire(link.connect(origin.address, 80)) as wire:
        eventually(flood)
    see(row(page, "not kept: path").first).to_contain_text("flood.test")
