"""Word numbers and lists for a reader."""

from collections.abc import Sequence
from math import floor, isnan, log10


def percent(rate: float) -> str:
    """Return a fraction in percent, with three digits for whichever of it and its complement is the error."""
    if isnan(rate):
        return "\N{EN DASH}"
    small = 100 * min(abs(rate), abs(1 - rate))
    decimals = 0 if small == 0 else min(4, max(1, 1 - floor(log10(small))))
    return f"{100 * rate:.{decimals}f}%"


def times(ratio: float, low: float, high: float, reference: str) -> str:
    """Return a ratio to a reference with its interval, or its lower limit alone where the reference is zero."""
    value, least, most = (
        f"{number:.{0 if number >= 10 else 1 if number >= 3 else 2}f}" for number in (ratio, low, high)
    )
    if isnan(ratio):
        return f"at least {least} times {reference}"
    return f"{value} times {reference} ({f'at least {least}' if isnan(high) else f'{least} to {most}'})"


def listed(names: Sequence[str], most: int = 6) -> str:
    """Join names as `a, b and c`, and count those beyond `most`."""
    names = list(names)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def shortened(text: str, most: int = 28) -> str:
    """Return a label that leaves room for the figure."""
    return text if len(text) <= most else f"{text[: most // 2]}\N{HORIZONTAL ELLIPSIS}{text[1 - most // 2 :]}"
