"""The console tells the truth about a change: before it, while it is made, and afterwards."""

import re
import signal

import browsing
import pytest
from accounts import new_key
from browsing import Visitor, answer, card, dialog_of, follow, press, row, see, state_of
from harness import unique_name

from client import expect

browser, visitor = browsing.browser, browsing.visitor


def test_a_busy_dialog_offers_no_cancel_and_back_closes_any(visitor, api):
    name, held = unique_name(), []
    page = visitor.open("secrets")
    follow(page, "Sandboxes")
    press(page, "New sandbox")
    see(dialog_of(page)).to_be_visible()
    page.go_back()
    see(dialog_of(page)).to_have_count(0)

    page.go_forward()
    page.route("**/v1/sandboxes", lambda route: held.append(route))
    press(page, "New sandbox")
    page.get_by_label("Name").first.fill(name)
    press(page, "Create")
    see(dialog_of(page).get_by_role("button")).to_have_text(["Create"])
    for _ in range(3):
        page.keyboard.press("Escape")
    see(dialog_of(page)).to_be_visible()
    page.go_back()
    see(dialog_of(page)).to_have_count(0)
    held[0].continue_()
    see(page.get_by_role("status")).to_contain_text("New sandbox: done.")
    assert page.url.endswith("#/secrets")
    assert len(expect(api.get("/v1/sandboxes", params={"name": name}), 200)["data"]) == 1


def test_errors_name_fields_as_the_form_does(visitor):
    page = visitor.open()
    press(page, "New sandbox")
    for label, value, text in (
        ("Memory in MiB", "1", "Memory in MiB must be from"),
        ("vCPUs", "999", "vCPUs must be from"),
        ("Allowed hosts", "https://a.test/", "Allowed hosts: 'https://a.test/' is not a host name"),
    ):
        page.get_by_label(label).fill(value)
        press(page, "Create")
        see(dialog_of(page).get_by_role("alert")).to_have_text(re.compile(f"^{text}"))
        see(page.get_by_label(label)).to_be_focused()
        page.get_by_label(label).clear()


def test_a_lost_reply_is_followed_up_and_a_stale_page_looks_stale(visitor, sandbox):
    page = visitor.open(f"sandboxes/{sandbox.id}")

    def lose_reply(route):
        if route.request.method == "POST" and not lost:
            lost.append(route.fetch())
        route.abort()

    lost = []
    press(page, "Snapshot")
    page.route("**/v1/**", lose_reply)
    press(dialog_of(page), "Snapshot")
    banner = page.locator(".stale-banner")
    see(banner).to_contain_text("the server does not answer")
    assert banner.locator("button").count() == 0
    see(page.locator("main")).to_have_css("opacity", "0.5")
    page.unroute_all(behavior="wait")
    see(dialog_of(page)).to_have_count(0)
    see(banner).to_be_hidden()
    assert page.get_by_role("alert").count() == 0
    (snapshot,) = sandbox.api.snapshot_ids(sandbox.path)
    assert snapshot == lost[0].json()["snapshot_id"]
    expect(sandbox.api.request("DELETE", f"/v1/snapshots/{snapshot}"), 204)


@pytest.mark.slow
def test_a_start_is_followed_through_a_restart_of_the_server(browser, own_server):
    box = own_server.start().api.create()
    box.do("stop")
    with Visitor(browser, own_server) as visitor:
        page = visitor.open(f"sandboxes/{box.id}")
        press(page, "Start")
        see(state_of(page)).to_have_text("starting")
        own_server.stop(signal.SIGKILL)
        see(page.get_by_role("alert")).to_contain_text("Not up to date")
        own_server.start_again()
        see(state_of(page)).to_have_text("running")
        see(page.locator("[aria-busy]")).to_have_count(0)
        see(page.get_by_role("alert")).to_have_count(0)


def test_snapshots_outlive_their_sandbox(visitor, api):
    box, label = api.create(), unique_name()
    box.sh("echo kept >/srv/note")
    snapshot = box.snapshot(label=label)
    box.delete()
    page = visitor.open("snapshots")
    see(row(page, label)).to_contain_text(f"{box.id[-8:]} (deleted)")
    two_sizes = re.compile(r"[\d.]+ MiB\s*[\d.]+ [KM]iB")
    see(row(page, label)).to_contain_text(two_sizes)
    follow(page, "Storage")
    see(row(card(page, "Items"), label)).to_contain_text(two_sizes)
    see(card(page, "File systems")).to_contain_text("machines")
    follow(page, "Snapshots")
    press(page, f"New sandbox from {label}")
    answer(page, "Create")
    see(state_of(page)).to_have_text("running")
    assert api.sandbox(page.url.rpartition("/")[2]).sh("cat /srv/note") == "kept"
    follow(page, "Snapshots")
    press(page, f"Delete {label}")
    answer(page, "Delete")
    expect(api.get(f"/v1/snapshots/{snapshot}"), 404)


def line_end(chart):
    """How far to the right the line reaches, where 600 is now."""
    return float(re.findall(r"([\d.]+),", chart.locator(".line").get_attribute("d"))[-1])


def test_a_stop_is_announced_and_the_charts_show_it(visitor, sandbox):
    sandbox.snapshot(label="disk", snapshot_type="disk", ephemeral=True)
    page = visitor.open(f"sandboxes/{sandbox.id}")
    memory = card(page, "Memory")
    size = sandbox.info()["resolved_resources"]["memory_mib"]
    see(memory.locator(".chart > span")).to_have_text(f"{size} MiB")
    see(card(page, "Details")).to_contain_text("suspend after 6 h")
    press(page, "Roll back disk")
    see(dialog_of(page)).to_contain_text("the sandbox is stopped")
    see(dialog_of(page).get_by_role("button", name="Cancel")).to_be_focused()
    answer(page, "Roll back")
    see(state_of(page)).to_have_text("stopped")
    see(memory.locator(".reading")).to_have_text("\u2013")
    assert line_end(memory) < 600


def test_a_crash_shows_its_cause(visitor, sandbox):
    page = visitor.open(f"sandboxes/{sandbox.id}")
    sandbox.sh("(sleep 1; echo c >/proc/sysrq-trigger) >&- 2>&- &")
    see(state_of(page)).to_have_text("failed")
    cause = sandbox.info()["state_reason"]["message"]
    see(page.locator(".reason")).to_contain_text(cause, ignore_case=True)
    page.get_by_text("What its kernel printed last").click()
    see(page.locator(".reason pre")).to_contain_text("sysrq triggered crash")


@pytest.mark.slow
def test_a_family_keeps_its_shape_when_its_elders_go(visitor, api):
    project = unique_name()
    parent = api.create(name="elder", project=project)
    first, second = parent.fork(2)
    (grandchild,) = first.fork()
    page = visitor.open(key=new_key(api, project=project)["secret"])
    rows = page.locator("tbody tr")
    parent.delete()
    first.delete()
    order = (parent, "deleted"), (first, "deleted"), (grandchild, "running"), (second, "running")
    see(rows).to_have_text([re.compile(f"{state}.*{box.id[-8:]}") for box, state in order])
    assert [each.locator(".guide").count() for each in rows.all()] == [0, 1, 2, 1]
    see(rows.first).to_contain_text("elder")

    for text in (f"sbx_…{second.id[-8:]}", f"sbx_{grandchild.id[-8:]}"):
        page.get_by_label("Filter").fill(text)
        see(rows).to_have_text([re.compile(text[-8:])])
    page.get_by_label("Filter").fill("nothing")
    see(page.get_by_role("main")).to_contain_text("No sandbox matches “nothing”.")
