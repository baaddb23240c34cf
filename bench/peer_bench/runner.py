"""Runs rows, and keeps their record."""

import json
import os
import platform
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import gpuferry as gf

from . import (
    batch_rows,
    checkpoint_rows,
    csv_rows,
    dask_rows,
    everyday_rows,
    frame_rows,
    growth_rows,
    held_rows,
    indexed_rows,
    load_rows,
    normalize_rows,
    parquet_rows,
    save_rows,
    small_rows,
    table_rows,
    train_rows,
    transfer_rows,
    tree_rows,
    wire_rows,
)
from .bench import Bench, Row, Unavailable
from .records import Contender, Host, RowRecord, RunRecord

ROWS: dict[str, Callable[[Bench, Row], None]] = {
    "upload": transfer_rows.upload,
    "upload-40MB": transfer_rows.upload_40mb,
    "download": transfer_rows.download,
    "zscore": normalize_rows.zscore,
    "minmax-10M": normalize_rows.minmax_10m,
    "two-lanes": normalize_rows.two_lanes,
    "cpu": normalize_rows.cpu,
    "cpu-2-cores": normalize_rows.cpu_2_cores,
    **everyday_rows.ROWS,
    "many": transfer_rows.many,
    "load": load_rows.load,
    "load-2-cores": load_rows.load_2_cores,
    "csv": table_rows.csv,
    **csv_rows.ROWS,
    "parquet": table_rows.parquet,
    **parquet_rows.ROWS,
    "growth-tables": growth_rows.growth,
    "wide-frame": growth_rows.wide_frame,
    "small-frame": growth_rows.small_frame,
    "dask": dask_rows.dask,
    "batches": batch_rows.batches,
    "shuffled-2-cores": batch_rows.shuffled_2_cores,
    "frames-16": frame_rows.frames_16,
    "frames-1": frame_rows.frames_1,
    "frames-resident": frame_rows.frames_resident,
    "narrow-floats": wire_rows.narrow_floats,
    "narrow-integers": wire_rows.narrow_integers,
    "packed": wire_rows.packed,
    "mirror": wire_rows.mirror,
    "mask": wire_rows.mask,
    "held": held_rows.held,
    "held-pageable": held_rows.held_pageable,
    "small": small_rows.small,
    "small-transform": small_rows.small_transform,
    "train": train_rows.train,
    **tree_rows.ROWS,
    "load-into": checkpoint_rows.load_into,
    "load-slices": checkpoint_rows.load_slices,
    "save": save_rows.save,
    "rows": indexed_rows.rows,
    "load-cold": checkpoint_rows.load_cold,
}


def run(names: list[str], skipped_peers: set[str], path: Path | None) -> RunRecord:
    """Return the record of the run, which is also written to `path` whenever it grows."""
    start = time.perf_counter()
    gpus = gf.gpus()
    bench = Bench(bool(gpus), skipped_peers)
    bench.versions["gpuferry"] = gf.__version__
    record: RunRecord = {
        "host": _host(gpus),
        "link": bench.link,
        "versions": bench.versions,
        "rows": {},
    }

    def save(entry: Contender | RowRecord) -> None:
        record["seconds"] = time.perf_counter() - start
        outcome = entry.get("error") or entry.get("skipped") or entry.get("median_ms")
        if outcome:
            outcome = f"{outcome:.3f} ms" if isinstance(outcome, float) else outcome
            line = f"{record['seconds']:5.1f} s  {name:12} {entry.get('name', ''):26} {outcome}"
            print(line, file=sys.stderr, flush=True)
        if path:
            path.write_text(json.dumps(record, indent=1) + "\n")

    for name in names:
        row: RowRecord = {"contenders": []}
        record["rows"][name] = row
        try:
            ROWS[name](bench, Row(bench, row, save))
            bench.free_gpu_caches()
        except Unavailable as reason:
            row["skipped"] = str(reason)
        except Exception as error:
            row["error"] = f"{type(error).__name__}: {error}"
        save(row)
    return record


def _host(gpus: list[gf.GpuInfo]) -> Host:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "gpu": gpus[0].product if gpus else None,
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
    }
