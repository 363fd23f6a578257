import asyncio
import base64

import httpx
import pytest
from e2b import TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox.create(timeout=3600, envs={"GIVEN": "at create"}) as shared:
        yield shared


def test_state_output_and_errors(sandbox):
    first = sandbox.run_code("import sys; x = 6; print('é'); print('e', file=sys.stderr)")
    assert (first.logs.stdout, first.logs.stderr) == (["é\n"], ["e\n"])
    second = sandbox.run_code("str(x * 7)")
    assert (second.text, second.execution_count) == ("42", first.execution_count + 1)
    error = sandbox.run_code("1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error.traceback


def test_variables(sandbox):
    code = "import os; os.environ['GIVEN']"
    assert sandbox.run_code(code, envs={"GIVEN": "once"}).text == "once"
    assert sandbox.run_code(code).text == "at create"


def test_rich_results(sandbox):
    assert sandbox.run_code("{'a': [1, None]}").results[0].json == {"a": [1, None]}
    (table,) = sandbox.run_code("import pandas; pandas.DataFrame({'n': [1, 2]})").results
    assert table.data == {"n": [1, 2]}
    assert "<table" in table.html
    plot = "from matplotlib import pyplot as p; p.bar(['a', 'b'], [3, 4]); p.title('T'); p.show()"
    (figure,) = sandbox.run_code(plot).results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    assert (figure.chart.title, [bar.value for bar in figure.chart.elements]) == ("T", [3, 4])


def test_a_timeout_interrupts_the_cell(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.run_code("import time; kept = 1; time.sleep(9999)", timeout=8)
    assert sandbox.run_code("kept").text == "1"


def test_contexts(sandbox):
    sandbox.run_code("only_here = 1")
    context = sandbox.create_code_context(cwd="/tmp", request_timeout=600)
    assert sandbox.run_code("only_here", context=context).error.name == "NameError"
    assert sandbox.run_code("import os; os.getcwd()", context=context).text == "/tmp"
    sandbox.restart_code_context(context)
    assert sandbox.run_code("os", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    assert context.id not in [each.id for each in sandbox.list_code_contexts()]


def test_contexts_are_closed_to_strangers_and_open_after_a_connect(sandbox):
    sandbox.run_code("precious = 1")
    url = f"https://{sandbox.get_host(49999)}/contexts"
    calls = [("GET", ""), ("POST", ""), ("POST", "/python/restart"), ("DELETE", "/python")]
    for method, path in calls:
        assert httpx.request(method, url + path, timeout=120).status_code == 403
    assert sandbox.run_code("precious").text == "1"
    assert Sandbox.connect(sandbox.sandbox_id).list_code_contexts()


def test_bash(sandbox):
    sandbox.run_code("word=kept", language="bash")
    result = sandbox.run_code("echo $word $GIVEN", language="bash")
    assert "".join(result.logs.stdout).strip() == "kept at create"


def test_new_sandboxes_have_their_own_random_state():
    async def draw():
        async with await AsyncSandbox.create() as fresh:
            code = "import random, numpy; [random.random(), numpy.random.random()]"
            return (await fresh.run_code(code)).results[0].json

    async def draw_twice():
        return [*await draw(), *await draw()]

    assert len(set(asyncio.run(draw_twice()))) == 4
