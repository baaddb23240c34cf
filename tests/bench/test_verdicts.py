import math
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

from peer_bench import verdicts
from peer_bench.bench import Row


def score(ratio, at_least=None, at_most=None):
    return {"ratio": ratio, "unit": "link", "at_least": at_least, "at_most": at_most}


def test_the_furthest_miss_comes_last_and_a_figure_with_no_target_is_left_out():
    cpp = [
        {"row": "upload"} | score(0.95, at_least=0.95),
        {"row": "cores"} | score(0.2),
        {"row": "predicted"} | score(0.4, at_least=0.8, at_most=1.2),
    ]
    contenders = [{"name": "gpuferry", "scores": [score(1.2, at_most=1.1)]}, {"name": "PyTorch"}]
    found = verdicts.from_cpp({"rows": cpp, "failures": {}, "skipped": {}})
    found += verdicts.from_python({"rows": {"zscore": {"contenders": contenders}}})
    assert [" ".join(line.split()) for line in verdicts.listing(found).splitlines()] == [
        "met upload: C++ 0.950 link (>= 0.95)",
        "MISSED zscore: gpuferry 1.20 link (<= 1.1)",
        "MISSED predicted: C++ 0.400 link (>= 0.8, <= 1.2)",
        "1 of 3 measured targets are met.",
    ]


def test_what_has_no_figure_is_listed():
    load = {"contenders": []}
    row = Row(None, load, lambda _: None)
    ours = row.add_outcome("gpuferry", {"median_ms": 20})
    theirs = row.add_outcome("KvikIO", {"error": "no answer"})
    row.score("gpuferry", theirs / ours, "KvikIO", at_least=1)
    row.score("gpuferry", math.nan, "a figure with no target")
    row.score("gpuferry", 0, "link", at_least=0.85)
    rows = {"load": load, "csv": {"contenders": [], "skipped": "not installed"}}
    found = verdicts.from_python({"rows": rows})
    found += verdicts.from_cpp({"rows": [], "failures": {"start": "lost"}, "skipped": {"a": "b"}})
    assert [" ".join(line.split()) for line in verdicts.listing(found).splitlines()] == [
        "MISSED load: gpuferry 0.00 link (>= 0.85)",
        "NOT RUN load: gpuferry against KvikIO one of the two has no time",
        "NOT RUN csv not installed",
        "NOT RUN start: C++ lost",
        "NOT RUN a: C++ b",
        "0 of 1 measured targets are met. Rows or targets that were not run: 4.",
    ]
