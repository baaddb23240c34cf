"""Writes the first inputs of the fuzzer into the working folder."""

import subprocess
import sys
from pathlib import Path

writers = Path(__file__).parent.parent / "python"
subprocess.run([sys.executable, writers / "parquet_samples.py", ".", "80", "60"], check=True)
subprocess.run(
    [sys.executable, writers / "parquet_cases.py", "few_unknown_chunks", "unknown.parquet"],
    check=True,
)
