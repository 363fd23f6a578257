"""A local mirror of the Debian packages in tests/e2e/environment/packages.txt."""

from functools import cache, partial
from http.server import SimpleHTTPRequestHandler

from peers import BUILT

NAME = "debian.mirror.test"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@cache
def mirror(outside):
    """Returns its name, which a sandbox's policy must allow."""
    handler = partial(Quiet, directory=BUILT / "mirror")
    outside.serve(outside.host(NAME), 80, lambda connection: handler(connection, ("", 0), None))
    return NAME


def install_command(*packages):
    """As an agent would type it, with no variable or option to smooth its way."""
    source = f"echo 'deb [trusted=yes] http://{NAME} ./' >/etc/apt/sources.list"
    return f"{source} && apt-get update && apt-get install -y {' '.join(packages)}"
