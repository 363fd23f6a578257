"""Imports, builds, and creates from their templates: an import beside umoci, a create from a large
template beside one from a small one, and on each file system what images on one base cost."""

# The end-to-end tests' modules have no types.
# mypy: disable-error-code="import-not-found"

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from images import Layout, base_layer, layer_of

from bench.server import Server
from bench.storage import FILE_SYSTEMS, MIB, bytes_settled, folder_on
from bench.timing import medians, report_heading, report_pair, timed
from client import Api

IMPORT_ROUNDS = 3
CREATE_ROUNDS = 20
FILES = 16384
FILE_SIZE = 64 << 10
IMAGES = 20
OWN_FILES = 160
BUILD_ROUNDS = 10


def random_layer(folder: str, files: int) -> Any:
    return layer_of(*((f"{folder}/{n % 128}/{n}", os.urandom(FILE_SIZE)) for n in range(files)))


@contextmanager
def registry_of(layout: Any) -> Iterator[str]:
    """Serves the layout's images by their tags. Yields the repository's name."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            wanted = self.path.rpartition("/")[2]
            is_digest = ":" in wanted
            part = {"digest": wanted} if is_digest else layout.manifests[int(wanted[1:])]
            path = layout.path(part)
            self.send_response(200)
            self.send_header("Content-Length", str(path.stat().st_size))
            self.end_headers()
            with path.open("rb") as file:
                self.connection.sendfile(file)

        def log_message(self, *_: object, **__: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as registry:
        threading.Thread(target=registry.serve_forever).start()
        try:
            yield f"127.0.0.1:{registry.server_port}/app"
        finally:
            registry.shutdown()


def build(server: Server, name: str, context: bytes | None = None, **body: object) -> None:
    start = f"/v1/templates/{name}/builds"
    reply = server.send("POST", start, {"context": bool(context), **body}, Prefer="respond-async")
    path = f"/v1/builds/{json.load(reply)['job_id']}"
    if context:
        headers = {"Authorization": server.headers["Authorization"]}
        server.connection.request("PUT", f"{path}/context", context, headers)
        server.connection.getresponse().read()
    while (state := server.call("GET", path))["state"] in ("pending", "running"):
        pass
    if state["state"] != "succeeded":
        raise SystemExit(f"{name}: {state}")


def create_and_run(server: Server, template: str) -> float:
    started = time.perf_counter()
    sandbox = server.create(template=template)
    server.run(sandbox, "sh", "-c", "echo")
    elapsed = time.perf_counter() - started
    server.delete(sandbox)
    return elapsed


def copy_onto(server: Server, base: str) -> float:
    """The file is new each time, so the cache does not have the step."""
    context = layer_of(("note", os.urandom(1024)))
    return timed(partial(build, server, "built", context, dockerfile=f"FROM {base}\nCOPY note /"))


def measure_imports(server: Server, images: list[str]) -> None:
    before = bytes_settled(server)
    first, *later = (
        timed(partial(build, server, f"app{n}", image=image)) for n, image in enumerate(images)
    )
    added = bytes_settled(server) - before
    unique = (FILES + IMAGES * OWN_FILES) * FILE_SIZE / MIB
    print(f"{IMAGES} images with {unique:.0f} MiB of unique bytes add {added}")
    print(f"that is {added.host / unique:.2f}x (inside: {added.inner / unique:.2f}x); target 1.2x")
    report_heading()
    report_pair("a later import (median), and the first", statistics.median(later), first, 0.1)
    report_pair("the slowest of them, and the first", max(later), first, 0.1)


def measure_builds(server: Server, base: str) -> None:
    create = partial(create_and_run, server, base)
    built, created = medians(BUILD_ROUNDS, partial(copy_onto, server, base), create)
    report_pair(f"COPY onto {base}, and create + command", built, created, 3)
    first = create_and_run(server, "built")
    report_pair("the first create from it, and a later", first, create_and_run(server, "built"))


def compare_with_bases(work: Path, layout: Any, lower: list[Any]) -> None:
    def tag_with(folder: str, files: int) -> Any:
        layer = layout.blob("layer.v1.tar", random_layer(folder, files))
        return layout.image(*lower, layer).rpartition(":")[2]

    tags = [tag_with(f"own{n}", OWN_FILES) for n in range(IMAGES)]
    doubled = tag_with("more", FILES)
    for file_system in FILE_SYSTEMS:
        print(f"on {file_system}; {BUILD_ROUNDS} builds", flush=True)
        with (
            registry_of(layout) as repository,
            folder_on(file_system, work) as folder,
            Server(folder, "--allow-private", "127.0.0.1/32") as server,
        ):
            measure_imports(server, [f"{repository}:{tag}" for tag in tags])
            build(server, "2gib", image=f"{repository}:{doubled}")
            for base in ("seed", "2gib"):
                measure_builds(server, base)


def compare_with_peers(work: Path, small: str, large: str) -> None:
    with Server(work) as server:
        api = Api("http://127.0.0.1:8080", server.key, 120)

        def bring_in(source: str, name: str) -> None:
            command = ["build/airlock", "template", "import", "-q", "--no-cache", source, name]
            env = {"AIRLOCK_DATA_DIR": str(server.data)}
            subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)

        def unpack() -> float:
            with tempfile.TemporaryDirectory(dir=work) as folder:
                command = ["umoci", "unpack", "--image", large.removeprefix("oci:"), f"{folder}/a"]
                return timed(partial(subprocess.run, command, check=True))

        def create(template: str) -> float:
            started = time.perf_counter()
            box = api.create(template=template)
            elapsed = time.perf_counter() - started
            box.delete()
            return elapsed

        bring_in(small, "small")
        print(f"{FILES * FILE_SIZE >> 20} MiB; {IMPORT_ROUNDS} imports, {CREATE_ROUNDS} creates")
        report_heading()
        ours, theirs = medians(
            IMPORT_ROUNDS, partial(timed, partial(bring_in, large, "large")), unpack
        )
        report_pair("import, and umoci unpack", ours, theirs)
        times = medians(CREATE_ROUNDS, partial(create, "large"), partial(create, "small"))
        report_pair("create from 1 GiB, and from 2 MiB", times[0], times[1])


def run(work: Path) -> None:
    layout = Layout(work / "layout")
    small = layout.image(base_layer())
    large = layout.image(base_layer(), random_layer("data", FILES))
    # An import of a layout uploads all of it, so this comes before more images are added.
    compare_with_peers(work, small, large)
    compare_with_bases(work, layout, layout.layers)
    shutil.rmtree(layout.folder)
