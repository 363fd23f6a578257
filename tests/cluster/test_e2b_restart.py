"""What E2B's clients have begun outlasts a node's restart, through any API server."""

import pytest
from e2b_wire import Draft, E2b
from guest_files import archive_of


@pytest.fixture(scope="module", autouse=True)
def _long_lease(shared_cluster):
    """On a busy machine, a node can take longer to start than the usual lease."""
    usual = shared_cluster.lease
    shared_cluster.set_lease(40)
    yield
    shared_cluster.set_lease(usual)


def test_a_draft_and_its_upload_survive_their_node(cluster):
    with E2b(cluster.servers[0]) as first, E2b(cluster.servers[1]) as second:
        draft = Draft(first, "survivor")
        url = draft.offer("sent")["url"]
        [builder] = [each for each in cluster.nodes if url.endswith(f"?node={each.id}")]
        path = url[url.index("/templates/") :]
        assert second.put(path, content=archive_of(("sent", b"whole"))).status_code == 200

        builder.stop()
        cluster.start()
        draft.client = second
        assert (draft.status(), draft.offer("sent")["present"]) == ("waiting", True)
        assert draft.start("sent").status_code == 202
        assert draft.outcome() == "ready"
        assert first.create(templateID="survivor").sh("cat /sent") == "whole"


def test_a_watcher_follows_its_sandbox_to_another_node(cluster, api):
    with E2b(cluster.servers[0]) as e2b:
        box = e2b.create(timeout=3600)
        watcher = box.watch("/tmp")
        home = cluster.node_of(api.sandbox(box.native_id))
        assert e2b.post(f"/sandboxes/{box.id}/pause").status_code == 204
        with cluster.avoiding(home):
            assert e2b.post(f"/sandboxes/{box.id}/connect").status_code == 201
            assert cluster.node_of(api.sandbox(box.native_id)) is not home
        box.sh("touch /tmp/new")
        assert box.reports_gap(watcher)
        assert [each["name"] for each in box.created_files(watcher)] == ["new"]
