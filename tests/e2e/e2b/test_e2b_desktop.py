"""The stock template `desktop`, under E2B's desktop SDK."""

import pytest
from e2b_sdks import SUITES, client_runner
from harness import PATIENCE, succeed
from images import Layout, imported
from peers import BUILT

LONG = 1200 * PATIENCE


@pytest.mark.slow
@pytest.mark.timeout(2 * LONG)
def test_the_desktop(server, api, tmp_path):
    layout = Layout(tmp_path / "image")
    layer = layout.blob("layer.v1.tar", (BUILT / "xfce.tar").read_bytes())
    base = imported(server, layout.image(layer), timeout=LONG)
    succeed(server, "e2b-template", "desktop", f"--build-arg=BASE={base}", timeout=LONG)
    api.create(template="desktop").delete()  # The first boot may outlast the SDK's patience.

    python = BUILT / "e2b-desktop/bin/python"
    client_runner(server, tmp_path)(python, "-B", "-m", "pytest", SUITES / "python/test_desktop.py")
