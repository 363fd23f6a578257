"""Answering, in the console, the requests that wait for a person."""

from contextlib import ExitStack

import browsing
import pytest
from browsing import answer, card, dialog_of, press, row, see
from origins import connect, fetch

from client import expect

browser, visitor = browsing.browser, browsing.visitor

NOTE_BUTTONS_AFTER_MOVE = """() => {
    const rows = document.querySelector("tbody");
    const note = () => (window.enabledAfterMove ??= rows.querySelectorAll(":enabled").length);
    new MutationObserver(note).observe(rows, {childList: true});
}"""


def allowed(link):
    return expect(link.api.get(f"{link.sandbox.path}/network-policy"), 200)["egress"]["allow"]


@pytest.mark.main_path
def test_each_answer(visitor, link, origin):
    def status_after(label, target, port=443):
        with connect(link, origin, port=port) as client:
            stream = client.open(target, method="GET", end=True)
            press(card(page, "Questions"), f"{label} GET {origin.name}:{port}{target}")
            return stream.finish().status

    link.allow()
    page = visitor.open(f"sandboxes/{link.sandbox.id}/egress")
    press(page, "Change the default")
    dialog_of(page).get_by_role("combobox").select_option("ask")
    answer(page, "Save")

    assert status_after("Reject", "/rejected") == 403
    assert status_after("Approve once", "/once") == 200
    assert allowed(link) == []
    assert status_after("Always", "/always", 8443) == 200
    assert allowed(link) == [{"domain": origin.name, "ports": [8443]}]
    link.allow(default="ask")
    assert status_after("This path", "/docs") == 200
    assert allowed(link) == [
        {"domain": origin.name, "ports": [443], "methods": ["GET"], "paths": ["/docs"]}
    ]
    assert fetch(link, origin, target="/docs/a").status == 200
    assert origin.targets == ["/once", "/always", "/docs", "/docs/a"]


def test_a_guest_cannot_slide_another_question_under_a_click(visitor, link, origin):
    def put(target):
        client = clients.enter_context(connect(link, origin))
        stream = client.open(target, end=True)
        see(row(page, target)).to_be_visible()
        return client, stream

    link.allow(default="ask")
    page = visitor.open("questions")
    count = page.get_by_role("navigation", name="Main").locator(".badge")
    with ExitStack() as clients:
        harmless, _ = put("/harmless")
        _, hostile = put("/<b/id=injected>")
        see(count).to_have_text("2")
        approve = row(page, "/harmless").get_by_role("button", name="Approve once")
        see(approve).to_be_enabled()
        approve.hover()
        place = row(page, "injected").bounding_box()
        harmless.close()
        see(row(page, "/harmless")).to_contain_text("No longer waits")
        assert row(page, "injected").bounding_box() == place
        page.mouse.down()
        page.mouse.up()

        # Once the list is let go, the row that moves up takes no click at first.
        page.evaluate(NOTE_BUTTONS_AFTER_MOVE)
        page.mouse.move(0, 0)
        see(row(page, "/harmless")).to_have_count(0)
        assert page.evaluate("enabledAfterMove") == 0
        row(page, "injected").get_by_role("button", name="Reject").click()
        assert hostile.finish().status == 403
    see(count).to_be_hidden()
    assert origin.requests == []
