import os
import time
import uuid

import httpx

SERVER = """
import http.server, json
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps({name.lower(): value for name, value in self.headers.items()}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + body)
server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
print("up", flush=True)
server.serve_forever()
"""


def unique():
    return f"t{uuid.uuid4().hex[:12]}"


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds * int(os.environ["AIRLOCK_TEST_PATIENCE"])
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return result


def sh(sandbox, command, **options):
    return sandbox.commands.run(command, **{"timeout": 600, **options}).stdout.strip()


def every(paginator):
    items = []
    while paginator.has_next:
        items += paginator.next_items()
    return items


def serve_in(sandbox, source=SERVER):
    sandbox.files.write("server.py", source)
    next(iter(sandbox.commands.run("python3 server.py", background=True, timeout=0)))


def visit(sandbox, port=8000, **fields):
    return httpx.get(f"https://{sandbox.get_host(port)}/", headers=fields, timeout=120)
