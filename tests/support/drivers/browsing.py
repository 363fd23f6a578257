"""The console in Chromium. Whatever a test does, no page may throw, break the content security
policy, ask another origin for anything, or put the key in a URL."""

import shutil
from contextlib import contextmanager

import pytest
from harness import PATIENCE
from playwright.sync_api import expect as see
from playwright.sync_api import sync_playwright

# It would run, load something or show up as an element, if it were ever parsed.
MARKUP = "<img src=x onerror=alert(1)><b id=injected>"
CLIPBOARD = ["clipboard-read", "clipboard-write"]
WATCH_POLICY = """addEventListener("securitypolicyviolation",
    (event) => reportViolation(`${event.violatedDirective} ${event.sample}`))"""

see.set_options(timeout=60_000 * PATIENCE)


@contextmanager
def chromium():
    """While it is open, this thread can run no other event loop."""
    program = shutil.which("chromium") or pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
        yield browser
        browser.close()


class Visitor:
    def __init__(self, browser, server, **options):
        self.server, self.faults, self.urls, self.keys = server, [], [], set()
        self.context = browser.new_context(permissions=CLIPBOARD, **options)
        self.context.set_default_timeout(60_000 * PATIENCE)
        self.context.expose_function("reportViolation", lambda text: self.faults.append(text))
        self.context.add_init_script(WATCH_POLICY)
        self.context.on("weberror", lambda error: self.faults.append(error.error.stack))
        self.context.on("request", lambda request: self.urls.append(request.url))

    def tab(self):
        page = self.context.new_page()
        page.on("websocket", lambda socket: self.urls.append(socket.url.replace("ws", "http", 1)))
        return page

    def open(self, fragment="", key=None, page=None):
        """Signs in, by default in a new tab."""
        page, key = page or self.tab(), key or self.server.api.key
        self.keys.add(key)
        page.goto(f"{self.server.url}/console/#/{fragment}")
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        see(page.get_by_role("navigation", name="Main")).to_be_visible()
        return page

    def __enter__(self):
        return self

    def __exit__(self, *_):
        injected = [page.locator("#injected").count() for page in self.context.pages]
        self.context.close()
        assert not any(injected)
        assert self.faults == []
        for url in self.urls:
            assert url.removeprefix("blob:").startswith(f"{self.server.url}/")
            assert not any(key in url for key in self.keys)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visitor(browser, server):
    with Visitor(browser, server) as made:
        yield made


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(within, name):
    within.get_by_role("link", name=name, exact=True).click()


def dialog_of(page):
    return page.get_by_role("dialog")


def answer(page, verb, **fields):
    """Fills in the dialog by its labels, with _ for a blank, and waits for it to close."""
    dialog = dialog_of(page).element_handle()
    for label, value in fields.items():
        dialog_of(page).get_by_label(label.replace("_", " ")).first.fill(value)
    press(dialog_of(page), verb)
    dialog.wait_for_element_state("hidden")


def row(within, text):
    return within.get_by_role("row").filter(has_text=text)


def card(page, name):
    return page.get_by_role("region", name=name)


def state_of(page):
    return page.locator(".page > header .state")


def screen_of(page):
    return page.locator(".xterm-rows")


def enter(page, line):
    page.keyboard.insert_text(line)
    page.keyboard.press("Enter")
