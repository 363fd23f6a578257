"""The console's terminal while its sandbox changes."""

import browsing
import pytest
from browsing import answer, card, enter, follow, press, screen_of, see, state_of
from harness import eventually

browser, visitor = browsing.browser, browsing.visitor


def status_of(page):
    return card(page, "Terminal").get_by_role("status")


def works(page, mark):
    screen_of(page).click(force=True)
    enter(page, f"echo {mark}-$((6*7))")
    see(screen_of(page)).to_contain_text(f"{mark}-42")


def new_shell(page):
    press(page, "New shell")
    see(status_of(page)).to_have_text("Connected")
    works(page, "new")


def polls(page, sandbox, count):
    """Lets that many of the page's polls pass, a second apart."""
    for _ in range(count):
        page.wait_for_event("requestfinished", lambda request: request.url.endswith(sandbox.path))


def test_a_shell_that_is_gone_is_not_waited_for(visitor, sandbox):
    before = sandbox.snapshot(ephemeral=True)
    page = visitor.open(f"sandboxes/{sandbox.id}/terminal")
    works(page, "first")
    sandbox.rollback(before)
    see(status_of(page)).to_contain_text("The shell is gone")
    new_shell(page)

    press(page, "Stop")
    answer(page, "Stop")
    see(page.get_by_role("button", name="New shell")).to_be_visible()
    see(state_of(page)).to_have_text("stopped")
    press(page, "Start")
    see(state_of(page)).to_have_text("running")
    see(status_of(page)).to_contain_text("The shell ended: the sandbox stopped.")
    new_shell(page)
    assert sum("/attach?" in url for url in visitor.urls) <= 6


@pytest.mark.slow
def test_a_shell_goes_on_after_a_rollback_to_a_time_when_it_was_open(visitor, sandbox):
    page = visitor.open(f"sandboxes/{sandbox.id}/terminal")
    works(page, "first")
    snapshot = sandbox.snapshot(ephemeral=True)
    for mark in ("second", "third"):
        works(page, mark)
    sandbox.rollback(snapshot)
    works(page, "back")
    see(screen_of(page)).to_contain_text("[the sandbox was rolled back]")
    see(screen_of(page)).not_to_contain_text("lost")


def test_neither_a_reconnect_nor_a_resize_wakes_a_sandbox(visitor, shared_sandbox):
    page = visitor.tab()
    page.add_init_script("""const { send } = WebSocket.prototype;
        WebSocket.prototype.send = function (data) { send.call((window.socket = this), data) }""")
    visitor.open(f"sandboxes/{shared_sandbox.id}/terminal", page=page)
    works(page, "first")

    # The page does not learn of the pause, so only the server can keep it from waking.
    running = shared_sandbox.info()
    page.route(f"**{shared_sandbox.path}", lambda route: route.fulfill(json=running))
    shared_sandbox.do("pause")
    page.set_viewport_size({"width": 900, "height": 500})
    polls(page, shared_sandbox, 1)
    with page.expect_websocket():
        page.evaluate("socket.close()")
    polls(page, shared_sandbox, 2)
    assert shared_sandbox.state() == "paused"

    page.unroute_all()
    see(status_of(page)).to_have_text("The sandbox is paused.")
    press(page, "Wake")
    works(page, "woken")
    follow(page, "Sandboxes")


@pytest.mark.parametrize("how", ["fork", pytest.param("rollback", marks=pytest.mark.slow)])
def test_the_copy_of_an_open_shell_keeps_no_sandbox_awake(visitor, sandbox, how):
    page = visitor.open(f"sandboxes/{sandbox.id}/terminal")
    works(page, "first")
    if how == "fork":
        (holder,) = sandbox.fork()
    else:
        holder, snapshot = sandbox, sandbox.snapshot(ephemeral=True)
        follow(page, "Sandboxes")
        sandbox.rollback(snapshot)
    assert holder.api.post(f"{holder.path}:set_timeout", json={"timeout": "1s"}).is_success
    eventually(lambda: holder.state() == "suspended")
    if how == "fork":
        works(page, "parent")
