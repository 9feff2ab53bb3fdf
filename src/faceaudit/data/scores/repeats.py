"""Drop the rows of a score file that compare a photo with itself or repeat an earlier pair."""

import numpy as np
import pandas as pd

from faceaudit.data.copies import repeated_pairs
from faceaudit.data.dataset import Notes
from faceaudit.data.formats.paths import normalise_path
from faceaudit.data.identities import integer_codes, pair_keys

_ROUNDING = 1e-6
_CHANCE_TIES = 0.01  # Equal scores are repeats where chance explains at most this share of them.


def drop_repeated_pairs(pairs: pd.DataFrame, files: list[pd.Series], perfect: float, notes: Notes) -> pd.DataFrame:
    """Return the pairs without self-comparisons and repeats, whose row numbers go into the notes.

    Args:
        files: The categorical columns that name both images of each pair, if the file has them.
        perfect: The score of a photo against itself.
    """
    model = integer_codes(pairs["model"]) if "model" in pairs else np.zeros(len(pairs), np.int32)
    if len(files) == 2:
        a, b = _image_codes(pairs, files)
        named = (a >= 0) & (b >= 0)
        itself = named & (a == b) & pairs["genuine"].to_numpy()
        repeated = named & repeated_pairs(a, b, 2 * model + pairs["genuine"].to_numpy()) & ~itself
    else:
        itself, repeated = np.zeros(len(pairs), bool), _repeated_scores(pairs, model, perfect)
        genuine = pairs.loc[pairs["genuine"], "score"]
        flawless = (genuine - perfect).abs() < _ROUNDING
        if genuine[~flawless].std() > 0:  # They are not mere decisions, such as 1 and 0.
            what = "genuine pairs with a perfect score, kept; path_a and path_b would show if they are one photo"
            notes.add(what, row_names(genuine.index[flawless]))
    notes.add("pairs of a photo with itself, left out", row_names(pairs.index[itself]))
    notes.add("repeated pairs, left out", row_names(pairs.index[repeated]))
    return pairs[~(itself | repeated)] if itself.any() or repeated.any() else pairs


def row_names(numbers: pd.Index) -> list[str]:
    """Return rows' numbers as notes name them."""
    return [f"row {number}" for number in numbers]


def _image_codes(pairs: pd.DataFrame, files: list[pd.Series]) -> list[np.ndarray]:
    """Return a code for both images of each pair, or -1 if unnamed. A name such as 1.jpg may recur across people."""
    spellings = [[normalise_path(name) for name in side.cat.categories] for side in files]
    numbers = np.split(pd.factorize(np.array([*spellings[0], *spellings[1]], object))[0], [len(spellings[0])])
    images = np.concatenate([np.append(own, -1)[side.cat.codes] for own, side in zip(numbers, files, strict=True)])
    if "identity_a" in pairs:
        people = np.concatenate([integer_codes(pairs["identity_a"]), integer_codes(pairs["identity_b"])]) + 1
        images = np.where(images < 0, -1, pd.factorize(images * (people.max() + 1) + people)[0])
    return np.split(images, 2)


def _repeated_scores(pairs: pd.DataFrame, model: np.ndarray, perfect: float) -> np.ndarray:
    """Return which rows have the people and the score of an earlier one, unless the scores often tie by chance."""
    repeated, scores = np.zeros(len(pairs), bool), pairs["score"].to_numpy()
    if "identity_a" not in pairs:
        return repeated
    a, b = integer_codes(pairs["identity_a"]), integer_codes(pairs["identity_b"])
    people = int(max(a.max(), b.max())) + 1
    couples = model * np.int64(people) ** 2 + pair_keys(a, b, people)
    for kind in (a == b, a != b):
        rows = np.flatnonzero(kind & (a >= 0) & (b >= 0) & (np.abs(scores - perfect) >= _ROUNDING))
        if len(np.unique(scores[rows])) == len(rows):
            continue
        if not (chances := _pair_count(np.unique(couples[rows], return_counts=True)[1])):
            continue
        table = pd.DataFrame({"couple": couples[rows], "score": scores[rows]})
        again = table.duplicated().to_numpy()
        # How often scores of different couples tie, with three more ties for what a small file cannot show.
        ties = _pair_count(table["score"][~again].value_counts().to_numpy()) / max(_pair_count(np.sum(~again)), 1)
        ties += 3 / _pair_count(np.int64(len(pairs)))
        repeated[rows] = again & (chances * ties < _CHANCE_TIES * again.sum())
    return repeated


def _pair_count(sizes: np.ndarray | np.integer) -> float:
    """Return how many pairs can be made within sets of these sizes."""
    return float(np.sum(sizes * (sizes - 1.0)) / 2)
