"""A model that has a coding agent fix calc.py, run its test and commit, with the agent's own tools.

It speaks Anthropic's Messages API, OpenAI's Responses API and Gemini's API. It keeps no state: the
tools that a request offers choose the script, and the number of tool results chooses the step.
"""

import json
from typing import NamedTuple

FINAL_ANSWER = "I fixed add, ran the test and committed."
FILE, WRONG, RIGHT = "/workspace/calc.py", "    return a - b", "    return a + b"
COMMANDS = ["python3 -m unittest", "git commit -m 'Fix add' calc.py"]
PATCH = f"*** Begin Patch\n*** Update File: {FILE}\n@@\n-{WRONG}\n+{RIGHT}\n*** End Patch\n"
USAGE = {"input_tokens": 1, "output_tokens": 1}


class Call(NamedTuple):
    tool: str
    input: dict | str


def shell_calls(tool):
    return [Call(tool, {"command": command}) for command in COMMANDS]


def codex_call(tool, argument):
    """Codex offers `exec`, which runs JavaScript that calls the other tools."""
    return Call("exec", f"text(await tools.{tool}({json.dumps(argument)}))")


REPLACEMENT = {"file_path": FILE, "old_string": WRONG, "new_string": RIGHT}
CLAUDE = [Call("Read", {"file_path": FILE}), Call("Edit", REPLACEMENT), *shell_calls("Bash")]
CODEX = [
    codex_call("apply_patch", PATCH),
    *(codex_call("exec_command", {"cmd": command, "yield_time_ms": 30000}) for command in COMMANDS),
]
GEMINI = [
    Call("replace", {**REPLACEMENT, "instruction": "Add, do not subtract."}),
    *shell_calls("run_shell_command"),
]
OPENCODE = [
    Call("edit", {"filePath": FILE, "oldString": WRONG, "newString": RIGHT}),
    *shell_calls("bash"),
]
OPENCODE_WITH_GPT = [Call("apply_patch", {"patchText": PATCH}), *shell_calls("bash")]
SCRIPTS = [CLAUDE, CODEX, GEMINI, OPENCODE, OPENCODE_WITH_GPT]


def objects_in(value):
    """Every JSON object at any depth, in order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            yield from objects_in(member)


def text_of(content):
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def tool_results(body):
    """The text of each tool result in a request's body, oldest first."""
    results = []
    for item in objects_in(json.loads(body or "{}")):
        if item.get("type") == "tool_result":
            results.append(text_of(item.get("content", "")))
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            results.append(text_of(item["output"]))
        elif "functionResponse" in item:
            results.append("".join(map(str, item["functionResponse"]["response"].values())))
    return results


def next_step(request, done):
    """A Call, or text. Agents also ask side questions, which must not start the script."""
    # Gemini CLI asks how hard the task is, to choose a model.
    if "responseJsonSchema" in request.get("generationConfig", {}):
        return json.dumps({"complexity_reasoning": "One line.", "complexity_score": 1})
    # Codex offers tools even when it only asks for the conversation's title.
    if "format" in request.get("text", {}):
        return json.dumps({"title": "Fix add"})
    tool_lists = [item["tools"] for item in objects_in(request) if "tools" in item]
    offered = [tool.get("name") for tool in objects_in(tool_lists)]
    for script in SCRIPTS:
        if all(call.tool in offered for call in script):
            return script[done] if done < len(script) else FINAL_ANSWER
    return "No script fits the tools."


def whole(value, status=200):
    return status, "application/json", json.dumps(value).encode()


def streamed(*events):
    text = ""
    for event in events:
        if "type" in event:
            text += f"event: {event['type']}\n"
        text += f"data: {json.dumps(event)}\n\n"
    return 200, "text/event-stream", text.encode()


def anthropic_reply(request, step, number):
    if isinstance(step, Call):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": step.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}
        reason = "tool_use"
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
        reason = "end_turn"
    message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
    message |= {"model": request["model"], "usage": USAGE}
    return streamed(
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": USAGE},
        {"type": "message_stop"},
    )


def openai_reply(step, number):
    item, deltas = {"id": f"item_{number}", "status": "completed"}, []
    if isinstance(step, Call):
        item |= {"call_id": f"call_{number}", "name": step.tool}
        if isinstance(step.input, str):
            item |= {"type": "custom_tool_call", "input": step.input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(step.input)}
    else:
        content = [{"type": "output_text", "text": step}]
        item |= {"type": "message", "role": "assistant", "content": content}
        deltas = [{"type": "response.output_text.delta", "item_id": item["id"], "delta": step}]
    response = {"id": f"resp_{number}", "usage": {**USAGE, "total_tokens": 2}}
    return streamed(
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    )


def gemini_reply(step, send):
    if isinstance(step, Call):
        part = {"functionCall": {"name": step.tool, "args": step.input}}
    else:
        part = {"text": step}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return send({"candidates": [candidate]})


def answer(method, target, body):
    """The status, the content type and the body of the reply to one request."""
    if method == "POST":
        path, request, done = target.partition("?")[0], json.loads(body), len(tool_results(body))
        step = next_step(request, done)
        if path == "/v1/messages":
            return anthropic_reply(request, step, done)
        if path == "/v1/responses":
            return openai_reply(step, done)
        if path.endswith(":streamGenerateContent"):
            return gemini_reply(step, streamed)
        if path.endswith(":generateContent"):
            return gemini_reply(step, whole)
    return whole({"error": {"type": "not_found_error", "message": "No such route."}}, 404)
