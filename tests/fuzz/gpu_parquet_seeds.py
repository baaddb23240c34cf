"""Writes the first inputs of the fuzzer into the working folder."""

import subprocess
import sys
from pathlib import Path

samples = Path(__file__).parent.parent / "python" / "parquet_samples.py"
subprocess.run([sys.executable, samples, ".", "80", "60"], check=True)
