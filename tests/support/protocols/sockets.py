"""A session's WebSocket, through a real client."""

import base64
import json
import re

from websockets.sync.client import connect

BASH = {"command": ["bash", "--norc"], "env": {"PS1": "ready> "}}


class Socket:
    def __init__(self, api, path, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.connection = connect(
            "ws" + api.url.removeprefix("http") + path,
            additional_headers=headers,
            proxy=None,
            open_timeout=api.timeout,
            close_timeout=2,
            **options,
        )
        self.api, self.output, self.last_seq, self.seq = api, b"", 0, 0

    def __enter__(self):
        self.connection = self.connection.__enter__()
        return self

    def __exit__(self, *_):
        self.connection.close()

    def send(self, kind, **fields):
        self.seq += 1
        self.connection.send(json.dumps({"type": kind, "seq": self.seq, **fields}))

    def type(self, data):
        self.send("input", data_base64=base64.b64encode(data).decode())

    def next(self):
        event = json.loads(self.connection.recv(self.api.timeout))
        self.api.contract.check_event(event)
        if event["type"] == "stdout":
            self.output += base64.b64decode(event["data_base64"])
            self.last_seq = event["seq"]
        return event

    def until(self, kind):
        while (event := self.next())["type"] != kind:
            assert event["type"] != "error", event
        return event

    def expect(self, pattern):
        """Consumes the output up to the match."""
        while not (match := re.search(pattern, self.output)):
            self.until("stdout")
        self.output = self.output[match.end() :]
        return match
