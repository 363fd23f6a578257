import sys
from pathlib import Path

# The gateway's benchmark stands on the end-to-end tests' mocks.
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/e2e"))
