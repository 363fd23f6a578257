"""Turns a Jupyter kernel's messages into the lines that E2B's SDKs read."""

import re
from typing import Any

FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def error_line(name: str, value: str, traceback: str = "") -> dict[str, Any]:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def result_line(data: dict[str, Any], is_main: bool) -> dict[str, Any]:
    line = {FORMATS[kind]: value for kind, value in data.items() if kind in FORMATS}
    text = line.get("text", "")
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        line["text"] = text[1:-1]
    if extra := {kind: value for kind, value in data.items() if kind not in FORMATS}:
        line["extra"] = extra
    return {"type": "result", "is_main_result": is_main, **line}


def line_of(message: dict[str, Any]) -> dict[str, Any] | None:
    content = message["content"]
    match message["msg_type"]:
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "stream":
            timestamp = message["header"]["date"].isoformat()
            return {"type": content["name"], "text": content["text"], "timestamp": timestamp}
        case "execute_result" | "display_data" as kind:
            return result_line(content["data"], kind == "execute_result")
        case "error":
            traceback = COLOUR.sub("", "\n".join(content["traceback"]))
            return error_line(content["ename"], content["evalue"], traceback)
    return None
