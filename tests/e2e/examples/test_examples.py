"""The example Dockerfiles, and a container engine, on a real Debian."""

import pytest
from egress import policy
from guest_files import Files
from harness import PATIENCE, ROOT, succeed
from images import Layout, base_layer, imported
from peers import BUILT

from client import Session

LONG = 1200 * PATIENCE
pytestmark = [pytest.mark.slow, pytest.mark.timeout(LONG)]


@pytest.fixture(scope="module")
def debian(server, tmp_path_factory):
    layout = Layout(tmp_path_factory.mktemp("debian"))
    layer = layout.blob("layer.v1.tar", (BUILT / "desktop.tar").read_bytes())
    return imported(server, layout.image(layer), timeout=LONG)


def build_example(server, debian, name, *flags):
    flags = ["-m", "2G", f"--build-arg=BASE={debian}", *flags]
    succeed(server, "template", "build", *flags, ROOT / "examples" / name, timeout=LONG)
    return name


def test_the_coding_agent_compiles_and_runs(server, api, debian):
    box = api.create(template=build_example(server, debian, "coding-agent"))
    box.sh("echo 'int main() { return 0; }' >a.c && make a && ./a && git init -q")
    said = box.sh("pwd; command -v pip; sudo id -u; node -p 6*7")
    assert said.split() == ["/home/agent/work", "/home/agent/venv/bin/pip", "0", "42"]


def test_playwright_drives_the_browsing_agent_through_the_gateway(server, api, debian, origin):
    from playwright.sync_api import sync_playwright

    ready = ["--ready", "curl -fs localhost:9222/json/version", "--cpus", "2"]
    template = build_example(server, debian, "browsing-agent", *ready)
    box = api.create(template=template, network_policy=policy(origin.name))
    page_text = b"<button onclick=\"document.title = 'clicked'\">Go</button>"
    origin.answer(page_text, {"content-type": "text/html"})
    session = Session(box, "protocol", port=9222, protocol="cdp")
    with sync_playwright() as playwright:
        headers = {"Authorization": f"Bearer {session.token}"}
        browser = playwright.chromium.connect_over_cdp(
            server.url + session.socket_url, headers=headers, timeout=300_000
        )
        page = browser.contexts[0].new_page()
        page.set_default_timeout(300_000)
        reply = page.goto(f"https://{origin.name}/")
        page.click("button")
        assert (reply.status, page.title()) == (200, "clicked")
        assert "Airlock" in reply.security_details()["issuer"]


def test_a_container_engine_and_nftables_work(api, debian):
    box = api.create(template=debian, resources={"memory_mib": 1024})
    box.sh("nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }'")
    box.sh("nft add rule inet t c tcp dport 9 reject")
    Files(box).put("/root/base.tar", base_layer())
    box.sh("podman import base.tar base")
    assert box.sh("podman info --format {{.Store.GraphDriverName}}") == "overlay"
    said = box.sh("podman run --rm base sh -c 'echo $$; ls /sys/class/net'")
    assert said.split() == ["1", "eth0", "lo"]
