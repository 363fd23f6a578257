import os
import sys
from pathlib import Path

# The benchmarks stand on the tests' mocks and clusters.
SUPPORT = Path(__file__).resolve().parents[1] / "tests/support"
sys.path += map(str, (SUPPORT, *SUPPORT.glob("*/")))
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/cluster/support"))
os.environ["AIRLOCK_TEST_BUILD"] = str(Path(__file__).resolve().parents[1] / "build")
