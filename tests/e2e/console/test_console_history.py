"""A sandbox's history in the console, and what can be done with a recording."""

import json
import re

import browsing
import pytest
from browsing import MARKUP, answer, card, dialog_of, follow, press, row, see, state_of
from guest_files import Files

from client import expect

browser, visitor = browsing.browser, browsing.visitor

# A title, a colour, a character set, a line that redraws itself and a letter that is erased.
DECORATED = "\x1b]0;title\x07\x1b[1;31mred\x1b(B\x1b[m\n10%\r100%\nyex\b \bs\n"


def last_step(sandbox):
    page = expect(sandbox.api.get(f"{sandbox.path}/history?order=desc&limit=1"), 200)
    return page["data"][0]["step"]


def downloaded(page, label):
    with page.expect_download() as download:
        press(page, label)
    return download.value.path().read_bytes().decode()


def look_away(page):
    """The timeline takes no new row while the pointer is over it."""
    page.mouse.move(0, 0)


@pytest.mark.main_path
def test_steps_come_as_they_happen_and_all_that_a_guest_says_is_text(visitor, sandbox):
    page = visitor.open(f"sandboxes/{sandbox.id}")
    follow(page, "History")
    see(row(page, "create from seed")).to_contain_text("succeeded")
    look_away(page)
    script = 'printf "%s\\n%s" "$1" "$2"; getent hosts barred.test >/dev/null 2>&1; exit 3'
    sandbox.run(["sh", "-c", script, "sh", MARKUP, DECORATED])
    number = last_step(sandbox)
    newest = page.locator("tbody tr").first
    for text in (f"'{MARKUP}'", "exit 3", "Denied barred.test"):
        see(newest).to_contain_text(text)
    assert card(page, "Steps").get_by_role("button", name="Rewind").count() == 0

    follow(page, str(number))
    see(card(page, f"Step {number}")).to_contain_text(MARKUP)
    see(card(page, "Egress")).to_contain_text("barred.test")
    see(page.locator("pre")).to_contain_text("100%")
    assert page.locator("pre").text_content() == f"{MARKUP}\nred\n100%\nyes\n"
    assert downloaded(page, "Download raw") == f"{MARKUP}\n{DECORATED}"
    header, *events = map(json.loads, downloaded(page, "Download asciicast").splitlines())
    assert header["version"] == 2
    assert MARKUP in "".join(event[2] for event in events)

    for count in range(50):
        Files(sandbox).write(f"/tmp/{MARKUP}{count}", b"")
    follow(page, "All steps")
    see(newest).to_contain_text(f"write /tmp/{MARKUP}49")
    press(page, "Next")
    see(newest).to_contain_text("exit 3")
    page.get_by_label("Show").select_option("state")
    see(page.locator("tbody tr")).to_have_text([re.compile("create from seed")])


def test_a_recorded_sandbox_is_rewound_compared_forked_and_replayed(visitor, api):
    page = visitor.open("sandboxes")
    press(page, "New sandbox")
    page.get_by_label("Record").check()
    answer(page, "Create")
    see(card(page, "Details")).to_contain_text("8 GiB for checkpoints")
    sandbox = api.sandbox(page.url.rpartition("/")[2])
    sandbox.sh("echo one >/srv/note")
    first = last_step(sandbox)
    sandbox.sh(f"echo '{MARKUP}' >/srv/note; cat /proc/sys/kernel/random/uuid")
    second = last_step(sandbox)

    follow(page, "History")
    press(page, f"Diff from step {first}")
    page.get_by_label("To step").fill("999")
    press(page, "Compare")
    see(card(page, "Diff").get_by_role("alert")).to_contain_text("No such step")
    page.get_by_label("To step").fill(str(second))
    page.get_by_label("Only these paths").fill("/srv")
    press(page, "Compare")
    see(row(page, "/srv/note")).to_contain_text("modified")
    see(card(page, "Patch")).to_contain_text(f"-one\n+{MARKUP}")

    follow(page, "All steps")
    press(page, f"Rewind to step {first}")
    answer(page, "Rewind")
    see(row(page, f"rewind to step {first}")).to_contain_text("succeeded")
    assert Files(sandbox).get("/srv/note") == b"one\n"
    press(page, "Undo the rewind")
    answer(page, "Undo")
    see(page.get_by_role("button", name="Undo the rewind")).to_be_hidden()
    assert Files(sandbox).get("/srv/note") == f"{MARKUP}\n".encode()

    press(page, f"Fork here at step {first}")
    dialog_of(page).get_by_role("checkbox", name="Read-only network").check()
    answer(page, "Fork", Except_these_hosts="a.test:80,443, *.b.test")
    see(page).not_to_have_url(re.compile(sandbox.id))
    see(state_of(page)).to_have_text("running")
    assert Files(api.sandbox(page.url.rpartition("/")[2])).get("/srv/note") == b"one\n"
    follow(page.get_by_role("main"), "Egress")
    see(card(page, "Policy")).to_contain_text("read-only, except for a.test:80,443, *.b.test.")

    follow(page, "Storage")
    items = row(card(page, "Items"), sandbox.id[-8:])
    see(items.filter(has_text="checkpoints")).to_contain_text("MiB")
    see(items).to_have_count(2)

    replay = api.succeed(f"{sandbox.path}:replay", **{"from": first})["sandbox_ids"][0]
    page.goto(f"{visitor.server.url}/console/#/sandboxes/{replay}/history")
    see(card(page, "Replay")).to_contain_text("Finished")
    see(card(page, "Replay")).to_contain_text("differed")
    follow(row(card(page, "Replay"), "output"), str(second))
    see(card(page, f"Step {second}")).to_contain_text("random/uuid")
