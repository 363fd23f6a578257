"""Harbor, unmodified, runs more trials at once than its organisation's quota has room for."""

import json

import pytest
from accounts import ORGS, new_key, new_org
from e2b_sdks import client_runner
from harness import PATIENCE
from peers import BUILT

from client import expect

TASKS, ATTEMPTS = ["red", "green", "blue"], 2


def write_task(folder, word):
    files = {
        "instruction.md": "Copy the word to /app/answer.",
        "task.toml": f"[environment]\nbuild_timeout_sec = {1200 * PATIENCE}\nmemory_mb = 512\n",
        "environment/word": word,
        "environment/Dockerfile": "FROM e2bdev/base\nWORKDIR /app\nCOPY word /app/word\n",
        "solution/solve.sh": "#!/bin/bash\ncp word answer\n",
        "tests/test.sh": f"#!/bin/bash\ngrep -cx {word} /app/answer >/logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.slow
@pytest.mark.timeout(1800 * PATIENCE)
def test_no_trial_is_lost_under_a_quota(server, api, tmp_path):
    org = new_org(api)
    expect(api.request("PUT", f"{ORGS}/{org}/quota", json={"max_running": 1}), 200)
    key = new_key(api, org)["secret"]
    for word in TASKS:
        write_task(tmp_path / "tasks" / word, word)

    trials = len(TASKS) * ATTEMPTS
    output = client_runner(server, tmp_path, key)(
        *(BUILT / "harbor/bin/harbor", "run", "--env", "e2b", "--agent", "oracle"),
        *("--path", tmp_path / "tasks", "--jobs-dir", tmp_path / "jobs"),
        *("--n-attempts", str(ATTEMPTS), "--n-concurrent", str(trials)),
        HOME=str(tmp_path),
        HARBOR_TELEMETRY="off",
    )

    results = [json.loads(each.read_text()) for each in tmp_path.glob("jobs/*/*/result.json")]
    assert [each["exception_info"] for each in results] == [None] * trials, output
    assert [each["verifier_result"]["rewards"] for each in results] == [{"reward": 1}] * trials
    logs = "".join(each.read_text() for each in tmp_path.glob("jobs/*/*/trial.log"))
    assert "waiting for room" in logs
    assert "waiting for a slot" in logs
    assert api.with_key(key).sandbox_ids() == []
