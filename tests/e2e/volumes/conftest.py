import pytest
from volumes import Volume


@pytest.fixture
def volume(api):
    return Volume(api)


@pytest.fixture(scope="module")
def pair(server):
    """Two sandboxes that share a volume at /v."""
    shared = Volume(server.api)
    boxes = shared.sandbox(), shared.sandbox()
    yield boxes
    for box in boxes:
        box.delete()
    shared.delete()


@pytest.fixture
def here(pair, request):
    """A folder of the test's own, in the pair's volume."""
    folder = f"/v/{request.node.originalname[:60]}-{id(request)}"
    pair[0].sh(f"mkdir {folder}")
    return folder
