"""Volumes in the console."""

import browsing
from browsing import MARKUP, answer, card, dialog_of, follow, press, row, see
from harness import eventually

browser, visitor = browsing.browser, browsing.visitor


def test_a_volume_from_its_creation_to_its_deletion(visitor, stranger):
    page = visitor.open("volumes", key=stranger.key)
    press(page, "New volume")
    answer(page, "Create", Name="results", Limit_in_MiB="64")
    see(row(page, "results")).to_contain_text("of 64 MiB")
    follow(page, "results")
    with page.expect_file_chooser() as chooser:
        press(page, "Upload")
    chooser.value.set_files([{"name": "given", "mimeType": "text/plain", "buffer": b"text"}])
    see(row(page, "given")).to_be_visible()

    box = stranger.create()
    sandbox_page = f"{stranger.url}/console/#/sandboxes/{box.id}"
    page.goto(sandbox_page)
    press(card(page, "Volumes"), "Mount")
    answer(page, "Mount", Path="/data")
    assert (
        box.sh("cat /data/given; mkdir /data/d; printenv M >/data/d/f", env={"M": MARKUP}) == "text"
    )
    follow(card(page, "Volumes"), "results")
    follow(page, "d/")
    follow(page, "f")
    see(page.locator("pre")).to_contain_text(MARKUP)

    follow(page, "Volumes")
    press(page, "Delete results")
    press(dialog_of(page), "Delete")
    see(dialog_of(page)).to_contain_text(box.id)
    page.goto(sandbox_page)
    press(page, "Unmount /data")
    answer(page, "Unmount")
    eventually(lambda: box.info()["volume_mounts"] == [])
    follow(page, "Volumes")
    press(page, "Resize results")
    answer(page, "Resize", Limit_in_MiB="128")
    see(row(page, "results")).to_contain_text("of 128 MiB")
    press(page, "Delete results")
    answer(page, "Delete")
    see(page.get_by_role("main")).to_contain_text("No volumes.")
