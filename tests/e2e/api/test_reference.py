"""docs/api-reference.md is generated from the OpenAPI document."""

import sys

import pytest
from harness import BUILD, ROOT, tool


@pytest.mark.main_path
def test_the_reference_is_current():
    document = tool(BUILD / "openapi-document")
    generated = tool(sys.executable, ROOT / "scripts/api_reference.py", input=document)
    kept = (ROOT / "docs/api-reference.md").read_bytes()
    assert kept.splitlines() == generated.splitlines(), "run `make format`"
