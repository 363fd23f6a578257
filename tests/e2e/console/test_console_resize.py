"""A sandbox is resized from its page."""

import browsing
from browsing import answer, card, dialog_of, press, see

browser, visitor = browsing.browser, browsing.visitor


def test_a_resize_shows_what_waits_for_the_next_start(visitor, sandbox):
    page = visitor.open(f"sandboxes/{sandbox.id}")
    details = card(page, "Details")
    see(details).to_contain_text("10 GiB disk")
    press(page, "Resize")
    page.get_by_label("Disk in MiB").fill("1024")
    dialog_of(page).get_by_role("button", name="Resize").click()
    see(dialog_of(page).get_by_role("alert")).to_contain_text("Disk in MiB must be at least 10240")

    page.get_by_label("Disk in MiB").fill("20480")
    page.get_by_label("vCPUs", exact=True).fill("2")
    answer(page, "Resize")
    see(details).to_contain_text("1 vCPU · 512 MiB · 20 GiB disk")
    see(details).to_contain_text("After its next start2 vCPU")

    press(page, "Resize")
    page.get_by_label("Restart now").check()
    answer(page, "Resize")
    see(details).not_to_contain_text("After its next start")
    assert sandbox.sh("nproc") == "2"
