"""Give each group one colour, for every figure and table."""

from collections.abc import Iterable
from itertools import cycle

# Seaborn's palette for colour-blind readers, with its pale colours last, and then the same ten in a darker shade.
PALETTE = [
    *("#0173b2", "#d55e00", "#029e73", "#de8f05", "#cc78bc", "#56b4e9", "#949494", "#ca9161", "#fbafe4", "#ece133"),
    *("#013f62", "#753400", "#01573f", "#7a4f03", "#704267", "#2f6380", "#515151", "#6f5035", "#8a607d", "#827c1c"),
]
MARKERS = "osD^vPX*ph<>"

# Groups that recur between data sets keep their colour whichever others are present.
_USUAL = {"male": 0, "female": 1, "caucasian": 0, "white": 0, "african": 1, "black": 1, "indian": 2, "asian": 3}


def colours(groups: Iterable[str]) -> dict[str, str]:
    """Return the hex colour of each group of one grouping. Colours repeat after twenty groups."""
    chosen: dict[str, str] = {}
    names = sorted(set(groups))
    for name in names:
        if name.casefold() in _USUAL and (usual := PALETTE[_USUAL[name.casefold()]]) not in chosen.values():
            chosen[name] = usual
    free = cycle([colour for colour in PALETTE if colour not in chosen.values()])
    return {name: chosen.get(name) or next(free) for name in names}
