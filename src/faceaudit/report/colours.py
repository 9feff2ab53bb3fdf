"""Give each group one colour, for every figure and table."""

from collections.abc import Iterable
from itertools import cycle

import seaborn as sns

# Seaborn's palette for colour-blind readers, with its pale colours last, and then the same ten in a darker shade.
_COLOURS = [sns.color_palette("colorblind")[number] for number in (0, 3, 2, 1, 4, 9, 7, 5, 6, 8)]
PALETTE = sns.color_palette([[shade * part for part in rgb] for shade in (1, 0.55) for rgb in _COLOURS]).as_hex()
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
