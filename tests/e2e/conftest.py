"""Black-box tests of real servers with real VMs. They need root, and move into a network
namespace of their own, with no route out, before anything else happens."""

import shutil

import pytest
from accounts import new_client, new_org
from checkouts import Checkout
from clusters import AsOneServer
from egress import Plugged
from harness import (
    PATIENCE,
    THROUGH_CLUSTER,
    Server,
    keep_mounts_private,
    leave_the_network,
    reset_inherited_signals,
)
from origins import fresh_origin
from outside import Outside
from peers import Peers

pytest.register_assert_rewrite("mcp_wire")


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
            item.add_marker(pytest.mark.timeout(240 * PATIENCE))


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    return Outside(tmp_path_factory.mktemp("outside"))


@pytest.fixture(scope="session")
def server(tmp_path_factory, outside):
    """Shared by every test that needs no other flags and no restart."""
    if THROUGH_CLUSTER:
        with AsOneServer(outside) as shared:
            yield shared.start()
    else:
        with Server(tmp_path_factory.mktemp("shared")) as shared:
            yield shared.start(*outside.flags)


@pytest.fixture(scope="session")
def spare_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spare")


@pytest.fixture
def own_server(spare_folder):
    """Not yet started. Tests hand its data folder on, which saves booting the template again."""
    with Server(spare_folder) as own:
        yield own
    # A build leaves its cache behind, which the next test would take for a leak of its own.
    if (own.state / "airlock.db").exists() and own.sql("SELECT 1 FROM snapshots"):
        shutil.rmtree(own.data)


@pytest.fixture
def api(server):
    before = set(server.api.sandbox_ids())
    yield server.api
    for sandbox_id in set(server.api.sandbox_ids()) - before:
        server.api.sandbox(sandbox_id).delete()


@pytest.fixture
def sandbox(api):
    return api.create()


@pytest.fixture(scope="module")
def shared_sandbox(server):
    """For tests that leave it as good as new."""
    box = server.api.create()
    yield box
    box.delete()


@pytest.fixture(scope="module")
def link(server):
    """Each test starts by giving it a policy."""
    plugged = Plugged(server.api)
    yield plugged
    plugged.close()


@pytest.fixture
def origin_speaks():
    return "http/1.1"


@pytest.fixture
def origin(outside, origin_speaks):
    origin = fresh_origin(outside)
    origin.alpn = origin_speaks
    return origin


@pytest.fixture
def decoy(outside):
    """An origin that should get nothing."""
    return fresh_origin(outside, "decoy")


@pytest.fixture
def stranger(api):
    """A client in another organisation."""
    other = new_client(api, new_org(api))
    yield other
    for sandbox_id in other.sandbox_ids():
        other.sandbox(sandbox_id).delete()


@pytest.fixture(scope="module")
def peers():
    with Peers() as unpacked:
        yield unpacked


@pytest.fixture
def checkout(server, api, tmp_path):
    """A user's git checkout, with one commit."""
    made = Checkout.new(server, tmp_path)
    made.commit({"a.txt": "one\n", "src/b.txt": "two\n", ".gitignore": ".env\n"}, "First")
    return made
