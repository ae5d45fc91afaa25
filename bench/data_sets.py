"""Where the tests and benchmarks find the measured data sets, which docs/data.md lists."""

import os
from pathlib import Path

_BESIDE_THE_CLONE = Path(__file__).resolve().parents[2] / "shared" / "data"
DATA = Path(os.environ.get("MIMOLEARN_DATA") or _BESIDE_THE_CLONE).expanduser().resolve()
