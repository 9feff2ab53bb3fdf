"""Word numbers and lists for a reader."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import floor, isnan, log10
from typing import Any, Literal

from faceaudit.metrics.catalogue import METRICS

_UNBOUNDED = 1000


@dataclass(frozen=True)
class Sentence:
    """A finding.

    Attributes:
        verdict: On the groups, `exceeds`, `too little data` or `within`. On two models, `worse`, `mixed`, `better` or
            `undecided`. It is empty for a remark.
        topic: Whether it is about everybody, the groups, two models, or something else.
        rows: The rows of the table that it rests on.
        lead: Whether it belongs on the first screen. Of an audit that marks none, the worst goes there.
        weight: Among sentences with one verdict, the greatest comes first.
        advice: What to do about it.
    """

    text: str
    verdict: str = ""
    topic: Literal["overall", "groups", "comparison", "remark"] = "remark"
    rows: Sequence[dict[str, Any]] = ()
    lead: bool = False
    weight: float = 0
    advice: str = ""


def percent(rate: float) -> str:
    """Return a fraction in percent, with three digits for whichever of it and its complement is the error."""
    if isnan(rate):
        return "\N{EN DASH}"
    small = 100 * min(abs(rate), abs(1 - rate))
    decimals = 0 if small == 0 else min(4, max(1, 1 - floor(log10(small))))
    return f"{100 * rate:.{decimals}f}%"


def number(metric: str, value: float | None) -> str:
    """Return a metric's value in its unit."""
    unit = METRICS[metric].unit
    if value is None or isnan(value):
        return "\N{EN DASH}"
    return percent(value) if unit == "fraction" else f"{value:.4g}" if unit == "number" else f"{value:.3g} {unit}"


def times(ratio: float | None, low: float | None, high: float | None, reference: str) -> str:
    """Return a ratio to a reference with its interval, or its lower limit alone where the reference is zero."""

    def rounded(value: float) -> str:
        return f"{value:.{0 if value >= 10 else 1 if value >= 1.5 else 2}f}"

    if ratio is None or isnan(ratio):
        return f"at least {rounded(low or 0)} times {reference}"
    limits = f"at least {rounded(low)}" if low and low >= 0.005 else "very uncertain"
    if high is not None and high < _UNBOUNDED:
        limits = f"{rounded(low or 0)} to {rounded(high)}"
    return f"{rounded(ratio)} times {reference} ({limits})"


def listed(names: Iterable[str], most: int | None = None, word: str = "and") -> str:
    """Join distinct names as `a, b and c`, and count those beyond `most`."""
    names = list(dict.fromkeys(names))
    if most and len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else "".join(names)


def subject(run: str) -> str:
    """Return a run's name for the start of a sentence. A user's own name keeps its case."""
    return f"T{run[1:]}" if run.startswith("the system") else run


def shortened(text: str, most: int = 28) -> str:
    """Return a label that leaves room for the figure."""
    return text if len(text) <= most else f"{text[: most // 2]}\N{HORIZONTAL ELLIPSIS}{text[1 - most // 2 :]}"
