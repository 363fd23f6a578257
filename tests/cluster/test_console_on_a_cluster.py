"""The console, from an API server."""

from browsing import (
    Visitor,
    answer,
    card,
    chromium,
    enter,
    follow,
    press,
    row,
    screen_of,
    see,
)
from durable import mark, marks
from harness import eventually


def test_it_reaches_a_sandbox_on_a_node_and_drains_another(cluster, api):
    box = api.create()
    idle = next(node for node in cluster.nodes if node is not cluster.node_of(box))
    with chromium() as browser, Visitor(browser, cluster.servers[1]) as visitor:
        page = visitor.open(f"sandboxes/{box.id}")
        see(card(page, "Memory").locator(".reading")).to_contain_text("MiB")
        follow(page, "Terminal")
        see(screen_of(page)).to_contain_text("#")
        enter(page, "echo $((6*7))x")
        see(screen_of(page)).to_contain_text("42x")
        follow(page, "Templates")
        see(card(page, "Recent builds")).not_to_contain_text("Loading")

        follow(page, "Nodes")
        press(page, f"Drain {idle.name}")
        answer(page, "Drain")
        see(row(page, idle.name)).to_contain_text("draining")
        press(page, f"Undrain {idle.name}")
        see(row(page, idle.name)).to_contain_text("ready")


def test_it_cordons_a_node_drains_its_sandbox_and_removes_it_once_lost(cluster, api):
    box = mark(api.create(), 1)
    home = cluster.node_of(box)
    with chromium() as browser, Visitor(browser, cluster.servers[1]) as visitor:
        page = visitor.open("nodes")
        press(page, f"Cordon {home.name}")
        see(row(page, home.name)).to_contain_text("cordoned")
        press(page, f"Uncordon {home.name}")
        see(row(page, home.name)).to_contain_text("ready")

        press(page, f"Drain {home.name}")
        answer(page, "Drain")
        eventually(lambda: cluster.node_of(box) is not home and box.state() == "running", 60)
        assert marks(box) == (1, 1)

        home.cut_power()
        home.await_state("lost")
        press(page, f"Remove {home.name}")
        answer(page, "Remove")
        see(row(page, home.name)).to_have_count(0)
    assert home.name not in cluster.listed()
