"""The console, as a user drives it."""

import re

import browsing
import pytest
from accounts import new_key, revoke
from browsing import (
    MARKUP,
    Visitor,
    answer,
    card,
    enter,
    follow,
    press,
    row,
    screen_of,
    see,
    state_of,
)
from harness import eventually, unique_name
from images import finish_build, start_build

from client import expect

browser, visitor = browsing.browser, browsing.visitor


@pytest.mark.main_path
def test_signing_in_and_out(visitor, api):
    made = new_key(api)
    page = visitor.tab()
    page.goto(visitor.server.url)
    page.get_by_label("API key").fill("not-a-key")
    press(page, "Sign in")
    see(page.get_by_role("alert")).to_have_text("The server refuses that key.")
    assert page.evaluate("sessionStorage.length") == 0

    page = visitor.open(key=made["secret"])
    page.reload()
    see(page.get_by_role("heading", name="Sandboxes")).to_be_visible()
    assert page.evaluate("Object.values(sessionStorage)") == [made["secret"]]
    assert visitor.context.storage_state() == {"cookies": [], "origins": []}
    press(page, "Sign out")
    see(page.get_by_label("API key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0

    page = visitor.open(key=made["secret"])
    revoke(api, made)
    see(page.get_by_role("alert")).to_contain_text("That key has been revoked.")
    page.get_by_label("API key").fill(made["secret"])
    with page.expect_response("**/v1/system"):
        press(page, "Sign in")
    see(page.get_by_role("alert")).to_contain_text("That key has been revoked.")


def test_a_key_that_is_not_an_admins_gets_no_broken_page(visitor, api):
    page = visitor.open(key=new_key(api, project=unique_name())["secret"])
    pages = {
        "Sandboxes": "No sandboxes.",
        "Snapshots": "No snapshots.",
        "Volumes": re.compile("No volumes|organisation"),
        "Egress": "No decisions yet.",
        "Questions": "No request waits for an answer.",
        "Templates": "No builds.",
        "Secrets": re.compile("No secrets|organisation"),
        "Storage": "Build cache",
    }
    see(page.get_by_role("navigation").get_by_role("link")).to_have_text(list(pages))
    for name, text in pages.items():
        follow(page, name)
        see(page.get_by_role("main")).to_contain_text(text)
        assert page.get_by_role("alert").count() == 0
    for fragment, text in {
        "keys": "needs an admin key",
        "sandboxes/sbx_0": "No such sandbox",
        "nodes": "needs an admin key",
        "templates/builds/bld_0": "no such build",
        "sandboxes/../secrets": "no such page",
    }.items():
        page.goto(f"{visitor.server.url}/console/#/{fragment}")
        see(page.get_by_role("main")).to_contain_text(text)


@pytest.mark.main_path
def test_a_sandbox_from_create_to_delete(visitor, api):
    page = visitor.open()
    press(page, "New sandbox")
    answer(page, "Create", Name="made-here", Allowed_hosts="a.test, *.b.test")
    see(state_of(page)).to_have_text("running")
    box = api.sandbox(page.url.rpartition("/")[2])
    assert expect(api.get(f"{box.path}/network-policy"), 200)["egress"]["allow"] == [
        {"domain": "a.test"},
        {"wildcard_domain": "*.b.test"},
    ]

    for button, state in (("Pause", "paused"), ("Suspend", "suspended")):
        press(page, button)
        see(state_of(page)).to_have_text(state)
        assert box.state() == state
    follow(page, "Files")
    see(page.get_by_role("main")).to_contain_text("needs the sandbox to be running")
    assert box.state() == "suspended"
    press(page, "Wake")
    see(row(page, ".bashrc")).to_be_visible()

    follow(page, "Overview")
    press(page, "Snapshot")
    answer(page, "Snapshot", Label="clean")
    see(row(card(page, "Snapshots"), "clean")).to_contain_text("ready")
    press(page, "Delete clean")
    answer(page, "Delete")
    assert api.snapshot_ids(box.path) == []

    press(page, "Delete")
    page.keyboard.press("Enter")  # the focus starts on Cancel
    see(page.get_by_role("dialog")).to_have_count(0)
    assert box.state() == "running"
    press(page, "Delete")
    answer(page, "Delete")
    see(page.get_by_role("heading", name="Sandboxes")).to_be_visible()
    assert box.id not in api.sandbox_ids()


def test_the_list_is_live_and_shows_forks_under_their_parents(visitor, api):
    project = unique_name()
    parent = api.create(name=MARKUP, project=project, metadata={MARKUP: f"\u202e{MARKUP}"})
    page = visitor.open(f"sandboxes/{parent.id}")
    see(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    see(card(page, "Details")).to_contain_text(f"{MARKUP}\\u202e{MARKUP}")
    press(page, "Fork")
    answer(page, "Fork", Copies="2")
    see(card(page, "Fork tree").get_by_role("link")).to_have_count(3)
    first, second = map(api.sandbox, sorted(api.sandbox_ids())[-2:])

    follow(page, "Sandboxes")
    page.get_by_label("Filter").fill(project)
    (grandchild,) = first.fork()
    second.do("pause")
    rows = page.locator("tbody tr")
    order = (parent, "running"), (first, "running"), (grandchild, "running"), (second, "paused")
    see(rows).to_have_text([re.compile(f"{state}.*{box.id[-8:]}") for box, state in order])
    assert [each.locator(".guide").count() for each in rows.all()] == [0, 1, 2, 1]


def test_the_charts_follow_the_load(visitor, shared_sandbox):
    page = visitor.open(f"sandboxes/{shared_sandbox.id}")
    cpu = card(page, "CPU").locator(".reading")
    see(cpu).to_have_text(re.compile(r"^\d%$"))
    see(card(page, "Memory").locator(".reading")).to_have_text(re.compile(r"^\d+ MiB$"))
    busy = shared_sandbox.start("echo up; while :; do :; done")
    see(cpu).to_have_text(re.compile(r"^\d{2,3}%$"))
    expect(busy.post("kill"), 200)
    see(card(page, "CPU").locator(".line")).to_have_attribute("d", re.compile(r"^M[\d.,]+L"))


def shells_in(box):
    processes = expect(box.api.get(f"{box.path}/processes"), 200)["data"]
    return [process for process in processes if "state" not in process]


@pytest.mark.main_path
def test_the_terminal(visitor, sandbox):
    page = visitor.open(f"sandboxes/{sandbox.id}/terminal")
    see(screen_of(page)).to_contain_text("#")
    enter(page, rf"kept=é$((6*7)); printf '\e[38;2;250;200;100m%s\e[m\n' $kept '{MARKUP}'$?")
    see(screen_of(page)).to_contain_text(f"{MARKUP}0")
    see(screen_of(page).get_by_text("é42")).to_have_css("color", "rgb(250, 200, 100)")
    see(screen_of(page)).to_have_css("font-size", "13px")

    page.set_viewport_size({"width": 900, "height": 500})
    see(screen_of(page).locator("> div").nth(25)).to_have_count(0)
    enter(page, "echo rows=$(stty size)")
    see(screen_of(page)).to_contain_text(f"rows={screen_of(page).locator('> div').count()} ")

    page.keyboard.press("Shift+Escape")
    page.keyboard.press("Shift+Tab")
    see(page.get_by_role("navigation", name="Sandbox").get_by_text("History")).to_be_focused()
    page.keyboard.press("Enter")
    see(card(page, "Steps")).to_be_visible()
    follow(page, "Terminal")
    see(page.locator(".xterm textarea")).to_be_focused()
    page.keyboard.type("echo again-$kept; exit 3\n")
    see(screen_of(page)).to_contain_text("again-é42")
    see(card(page, "Terminal").get_by_role("status")).to_contain_text("exited with status 3")

    press(page, "New shell")
    for leave in (page.reload, lambda: follow(page, "Sandboxes")):
        see(screen_of(page)).to_have_text(re.compile(r"^[^#]*#\s*$"))
        (shell,) = shells_in(sandbox)
        leave()
        eventually(lambda shell=shell: shell not in shells_in(sandbox))


def test_the_terminal_goes_on_after_a_broken_socket_and_a_suspend(visitor, shared_sandbox):
    page = visitor.open(f"sandboxes/{shared_sandbox.id}/terminal")
    see(screen_of(page)).to_contain_text("#")
    enter(page, "kept=42; echo before-$kept")
    see(screen_of(page)).to_contain_text("before-42")
    with page.expect_websocket():
        page.evaluate("""() => {
            const send = WebSocket.prototype.send;
            WebSocket.prototype.send = function () {
                WebSocket.prototype.send = send;
                this.close();
            };
        }""")
        page.keyboard.press("Space")
    enter(page, "echo after-$kept")
    see(screen_of(page)).to_contain_text("after-42")
    assert screen_of(page).inner_text().count("before-42") == 1

    press(page, "Suspend")
    see(state_of(page)).to_have_text("suspended")
    press(page, "Wake")
    see(state_of(page)).to_have_text("running")
    screen_of(page).click(force=True)
    enter(page, "echo woken-$kept")
    see(screen_of(page)).to_contain_text("woken-42")
    follow(page, "Sandboxes")
    eventually(lambda: not shells_in(shared_sandbox))


def test_templates_and_a_build_log_as_it_grows(visitor, api):
    name = unique_name()
    expect(api.post("/v1/templates", json={"name": name, "description": MARKUP}), 201)
    page = visitor.open("templates")
    see(row(page, MARKUP)).to_contain_text(name)
    press(page, f"Delete {name}")
    answer(page, "Delete")
    expect(api.get(f"/v1/templates/{name}"), 404)

    step = rf"printf '\033[31m%s\033[m\n' '{MARKUP}'$((6*7)); sleep 999"
    path = start_build(api, name, dockerfile=f"FROM seed\nRUN {step}")
    row(card(page, "Recent builds"), name).get_by_role("link").click()
    see(card(page, "Log").locator("pre")).to_contain_text(re.compile(re.escape(MARKUP) + "42\n"))
    press(page, "Stop build")
    answer(page, "Stop")
    see(page.locator(".state")).to_have_text("cancelled")
    assert expect(api.get(path), 200)["state"] == "cancelled"
    assert page.locator("pre").inner_text().count(f"{MARKUP}42") == 1


@pytest.mark.slow
def test_a_failed_build_keeps_its_log_and_names_the_refused_host(browser, own_server):
    api, step = own_server.start().api, "echo é$((6*7)); getent hosts refused.test"
    build = finish_build(api, start_build(api, unique_name(), dockerfile=f"FROM seed\nRUN {step}"))
    own_server.restart()
    with Visitor(browser, own_server) as visitor:
        page = visitor.open(f"templates/builds/{build['job_id']}")
        see(card(page, "Log")).to_contain_text("é42")
        see(page.locator("dl")).to_contain_text("Refused hostsrefused.test")


@pytest.mark.main_path
def test_secrets(visitor, api):
    name, page = unique_name(), visitor.open("secrets")

    def stored():
        return expect(api.get("/v1/secrets", params={"name": name}), 200)["data"]

    press(page, "New secret")
    for label, value in {"Name": name, "Value": "first-value", "Hosts": MARKUP}.items():
        page.get_by_role("dialog").get_by_label(label).first.fill(value)
    press(page, "Store")
    see(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Hosts: ")
    answer(page, "Store", Hosts="a.test *.b.test", Project="shop")
    assert [(s["hosts"], s["scope"]["project"]) for s in stored()] == [
        (["a.test", "*.b.test"], "shop")
    ]
    press(page, f"Rotate {name}")
    answer(page, "Rotate", New_value="second-value")
    assert stored()[0]["version"] == 2
    press(page, f"Revoke {name}")
    answer(page, "Revoke")
    see(row(page, name)).to_have_count(0)
    assert stored() == []


def test_nodes(visitor, api):
    page = visitor.open("nodes")
    (node,) = expect(api.get("/admin/api/v1/nodes"), 200)["data"]
    see(row(page, node["name"])).to_contain_text("ready")


def test_more_tabs_than_a_browser_has_connections(visitor, shared_sandbox):
    pages = [visitor.open(f"sandboxes/{shared_sandbox.id}") for _ in range(7)]
    see(card(pages[-1], "Memory").locator(".reading")).to_contain_text("MiB")


def test_the_theme_follows_the_system_until_it_is_switched(browser, server):
    with Visitor(browser, server, color_scheme="dark") as visitor:
        page = visitor.open()
        see(page.locator("html")).to_have_css("color-scheme", "dark")
        page.get_by_role("button", name="Switch theme").press("Enter")
        page.reload()
        see(page.locator("html")).to_have_css("color-scheme", "light")
