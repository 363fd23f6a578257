"""A guest's files in the console."""

import os

import browsing
import pytest
from browsing import MARKUP, card, follow, press, row, see
from guest_files import Files
from harness import unique_name
from images import finish_build, start_build

browser, visitor = browsing.browser, browsing.visitor


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, f"Download {name}")
    return download.value.path().read_bytes()


def upload(page, contents):
    with page.expect_file_chooser() as chooser:
        press(page, "Upload")
    chooser.value.set_files(
        [{"name": name, "mimeType": "text/html", "buffer": data} for name, data in contents.items()]
    )


def go_to(page, path):
    page.get_by_label("Go to a path").fill(path)
    page.keyboard.press("Enter")


def path_of(page):
    return page.get_by_role("navigation", name="Path")


@pytest.mark.main_path
def test_files(visitor, shared_sandbox):
    files, folder, data = Files(shared_sandbox), "a #?%41+& é", os.urandom(300_000) + b"\0"
    files.write(f"/srv/{folder}/{MARKUP}.html", MARKUP.encode(), parents=True)
    shared_sandbox.sh(f"cd '/srv/{folder}'; echo latin >$(printf 'caf\\351'); mkfifo pipe")
    page = visitor.open(f"sandboxes/{shared_sandbox.id}/files/srv")
    follow(page, f"{folder}/")
    assert downloaded(page, "caf\ufffd") == b"latin\n"
    for name, shown in ((f"{MARKUP}.html", MARKUP), ("pipe", "neither a file nor a folder")):
        follow(page, name)
        see(page.locator("pre, .card > div > .empty")).to_contain_text(shown)
        follow(page, folder)

    upload(page, {"up é.bin": b"first"})
    see(row(page, "up é.bin")).to_contain_text("5 B")
    upload(page, {"up é.bin": b"skipped"})
    press(page, "Skip up é.bin")
    upload(page, {"up é.bin": data})
    see(card(page, "Uploads")).to_contain_text("exists")
    assert files.get(f"/srv/{folder}/up é.bin") == b"first"
    press(page, "Replace up é.bin")
    see(row(page, "up é.bin")).to_contain_text("293 KiB")
    assert files.get(f"/srv/{folder}/up é.bin") == data
    follow(page, "up é.bin")
    see(page.get_by_role("main")).to_contain_text("This file is not text.")
    assert downloaded(page, "up é.bin") == data


def limit_uploads(devtools, bytes_per_second):
    conditions = {"offline": False, "latency": 0, "downloadThroughput": -1}
    devtools.send(
        "Network.emulateNetworkConditions", {**conditions, "uploadThroughput": bytes_per_second}
    )


def test_uploads_go_on_elsewhere_and_each_has_its_own_outcome(visitor, shared_sandbox):
    files, big = Files(shared_sandbox), os.urandom(2 << 20)
    shared_sandbox.sh("mkdir -p /srv/up/folder; cd /srv/up; echo old >kept")
    page = visitor.open(f"sandboxes/{shared_sandbox.id}/files/srv/up")
    devtools = visitor.context.new_cdp_session(page)
    devtools.send("Network.enable")
    limit_uploads(devtools, 50_000)
    uploads = card(page, "Uploads")

    upload(page, {"kept": big})
    press(page, "Replace kept")
    see(uploads).to_contain_text("KiB of 2 MiB")
    press(page, "Cancel kept")

    upload(page, {"big": big, "folder": b"in the way", "last": b"last"})
    see(uploads.get_by_role("progressbar", name="big")).to_be_visible()
    follow(page, "folder/")
    follow(page, "Overview")
    follow(page, "Secrets")
    see(uploads).to_contain_text("KiB of 2 MiB")
    limit_uploads(devtools, -1)
    press(page, "Replace folder")
    see(uploads.get_by_role("alert")).to_contain_text("Upload of folder failed")
    press(page, "Dismiss folder")
    see(uploads).to_be_hidden()
    assert [files.get(f"/srv/up/{name}") for name in ("kept", "big", "last")] == [
        b"old\n",
        big,
        b"last",
    ]


@pytest.mark.slow
def test_a_folder_of_any_size(visitor, shared_sandbox):
    shared_sandbox.sh("mkdir /dev/shm/many; cd /dev/shm/many; seq -w 10500 | xargs touch")
    page = visitor.open(f"sandboxes/{shared_sandbox.id}/files")
    see(path_of(page)).to_have_text("/root")
    go_to(page, "../dev/shm/many")
    names = page.locator("tbody a")
    see(names.last).to_have_text("00500")
    press(page, "Next")
    see(names.first).to_have_text("00501")
    press(page, "Previous")
    see(names.first).to_have_text("00001")
    page.get_by_label("Filter").fill("1049")
    see(names).to_have_text(["01049", *map(str, range(10490, 10500))])
    page.get_by_label("Filter").fill("new")
    see(page.get_by_role("main")).to_contain_text("No name contains “new”.")
    upload(page, {"New": b""})
    see(names).to_have_text(["New"])
    go_to(page, "~")
    see(path_of(page)).to_have_text("/root")


@pytest.mark.slow
def test_it_opens_in_the_templates_working_folder(visitor, api):
    name = unique_name()
    build = finish_build(api, start_build(api, name, dockerfile="FROM seed\nWORKDIR /srv/app"))
    assert build["state"] == "succeeded"
    page = visitor.open(f"sandboxes/{api.create(template=name).id}/files")
    see(path_of(page)).to_have_text("/srv/app")
