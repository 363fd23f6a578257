"""Black-box tests of a real cluster. They need root, and move into a network namespace of their
own, with no route out, before anything else happens."""

from contextlib import ExitStack, closing

import pytest
from clusters import Cluster, Site
from egress import Plugged
from harness import PATIENCE, keep_mounts_private, leave_the_network, reset_inherited_signals
from lan import Lan
from origins import fresh_origin
from outside import Outside

SITE, LOG_STARTS = pytest.StashKey(), pytest.StashKey()

pytest.register_assert_rewrite("mcp_wire", "scenes")


def pytest_sessionstart():
    reset_inherited_signals()
    try:
        leave_the_network()
        keep_mounts_private()
    except OSError as error:
        pytest.exit(str(error), 2)


def pytest_collection_modifyitems(items):
    for item in items:
        if not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(420 * PATIENCE))


def parts_of(item):
    return item.config.stash[SITE].parts if SITE in item.config.stash else []


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    item.stash[LOG_STARTS] = {part: part.log_file.stat().st_size for part in parts_of(item)}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows what each part has logged during the test."""
    report = yield
    for part in parts_of(item) if report.failed else []:
        if part.log_file.exists() and (text := part.log(item.stash[LOG_STARTS].get(part, 0))):
            report.sections.append((f"log of {part.name}", text[-8000:]))
    return report


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    return Outside(tmp_path_factory.mktemp("outside"))


@pytest.fixture(scope="session")
def site(outside, pytestconfig):
    with Site(Lan(outside), outside) as made:
        pytestconfig.stash[SITE] = made
        yield made.start()


@pytest.fixture(scope="session")
def shared_cluster(site):
    with Cluster(site) as shared:
        yield shared.start()


@pytest.fixture
def cluster(shared_cluster):
    """Two API servers and three empty nodes. A test may leave it in any state."""
    yield shared_cluster
    shared_cluster.mend()


@pytest.fixture
def new_cluster(site):
    """It has no member yet."""
    with Cluster(site) as made:
        yield made


@pytest.fixture
def api(cluster):
    return cluster.servers[0].api


@pytest.fixture
def origin(outside):
    return fresh_origin(outside)


@pytest.fixture
def decoy(outside):
    return fresh_origin(outside, "decoy")


@pytest.fixture
def links(cluster):
    """On two nodes, and made through two API servers."""
    first, second = (server.api for server in cluster.servers)
    with ExitStack() as stack:
        one = stack.enter_context(closing(Plugged(first)))
        # The second server may not have heard yet that the first one's node is fuller.
        for _ in range(4):
            other = stack.enter_context(closing(Plugged(second)))
            if cluster.node_of(one.sandbox) is not cluster.node_of(other.sandbox):
                break
        assert cluster.node_of(one.sandbox) is not cluster.node_of(other.sandbox)
        yield one, other
        cluster.lan.heal()
