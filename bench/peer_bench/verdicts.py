"""Every target of a run beside its figure, from the records of both benchmarks."""

import math
from dataclasses import dataclass
from typing import Any

from .report import figure

Record = dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    row: str
    ratio: float
    unit: str
    at_least: float | None
    at_most: float | None

    @property
    def shortfall(self) -> float:
        """The factor by which the figure is off its target: over 1 for a miss."""
        if self.ratio == 0:
            return math.inf if self.at_least else 0
        return max((self.at_least or 0) / self.ratio, self.ratio / (self.at_most or math.inf))

    def __str__(self) -> str:
        bounds = [(">=", self.at_least), ("<=", self.at_most)]
        target = ", ".join(f"{sign} {bound:.3g}" for sign, bound in bounds if bound is not None)
        word = "MISSED" if self.shortfall > 1 else "met"
        return f"{word:8}{self.row:56}{figure(self.ratio)} {self.unit} ({target})"


@dataclass(frozen=True)
class Gap:
    """A row or a target that has no figure."""

    row: str
    reason: str

    def __str__(self) -> str:
        return f"{'NOT RUN':8}{self.row:56}{self.reason}"


type Finding = Verdict | Gap


def _of(row: str, scores: list[Record]) -> list[Finding]:
    return [
        Verdict(row, score["ratio"], score["unit"], score["at_least"], score["at_most"])
        for score in scores
        if score["at_least"] is not None or score["at_most"] is not None
    ]


def from_cpp(run: Record) -> list[Finding]:
    found = [each for row in run["rows"] for each in _of(f"{row['row']}: C++", [row])]
    reasons = run["failures"] | run["skipped"]
    return found + [Gap(f"{row}: C++", reason) for row, reason in reasons.items()]


def from_python(run: Record) -> list[Finding]:
    found: list[Finding] = []
    for name, row in run["rows"].items():
        for contender in row["contenders"]:
            found += _of(f"{name}: {contender['name']}", contender.get("scores", []))
        found += [Gap(f"{name}: {what}", why) for what, why in row.get("unmeasured", {}).items()]
        if reason := row.get("error") or row.get("skipped"):
            found.append(Gap(name, reason))
    return found


def listing(findings: list[Finding]) -> str:
    """The furthest from its target comes last, and after it what has no figure."""
    verdicts = [each for each in findings if isinstance(each, Verdict)]
    gaps = [each for each in findings if isinstance(each, Gap)]
    verdicts.sort(key=lambda each: each.shortfall)
    met = sum(each.shortfall <= 1 for each in verdicts)
    total = f"{met} of {len(verdicts)} measured targets are met."
    if gaps:
        total += f" Rows or targets that were not run: {len(gaps)}."
    return "\n".join([*map(str, verdicts), *map(str, gaps), total])
