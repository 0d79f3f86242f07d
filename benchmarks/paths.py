"""Where the benchmarks find things and keep things."""

import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent
WORK = ROOT / ".bench"
BIN = Path(sys.executable).parent
