"""Plant truths and nulls in simulated tables, and count how often each claim is supported.

A claim is named by some of its words. docs/claims.md has the result.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

from faceaudit.papers.claims.cases import Claim
from faceaudit.papers.claims.classifiers import classifier_claims
from faceaudit.papers.claims.designs import Design, Stage
from faceaudit.papers.claims.grid import Grid
from faceaudit.papers.claims.verifiers import Verifiers

Tables = dict[str, pd.DataFrame]


def frame(axes: dict[str, Sequence], error=None, **columns) -> pd.DataFrame:
    """Return a row for each cell of some arrays. An axis may name several columns. `error` is the first array's."""
    shape, table = [len(labels) for labels in axes.values()], {}
    for (names, labels), places in zip(axes.items(), np.indices(shape).reshape(len(shape), -1), strict=True):
        labels = np.array(labels, dtype=object).reshape(len(labels), -1)
        table |= {name: pd.Series(labels[places, at], dtype=object) for at, name in enumerate(names.split())}
    table |= {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    if error is not None:
        value, half = table[next(iter(columns))], 1.96 * np.broadcast_to(error, shape).ravel()
        table |= {"low": value - half, "high": value + half}
    return pd.DataFrame(table)


# Classifiers: the grid of the replication.

DATASETS = ("farface", "celebset", "third", "fourth")
_KINDS = {"triplet": ("T",), "arcface": ("A", "A+T")}
DESIGNS = [
    Design(name=f"cnn{n}", family="lbfc", stage=0, residual=n >= 2, losses=("CE", "T", "A", "A+T"), **_KINDS)
    for n in range(6)
] + [Design(name="large", family="large", stage=Stage.FROZEN, losses=("CE", "T", "A", "A+T", "Cos", "Co+T"), **_KINDS)]
_SETTINGS = [(n, at, design, loss) for n, design in enumerate(DESIGNS) for at, loss in enumerate(design.losses)]
_MODELS = [f"{design.name}/{loss}" for _, _, design, loss in _SETTINGS]
_NETWORK, _LOSS = np.array([setting[:2] for setting in _SETTINGS]).T
_FIRST = np.arange(len(_MODELS)) - _LOSS
# These broadcast over settings, seeds and data sets.
ADDED, TRIPLET, ARCFACE, LARGE, RESIDUAL, FIRST_CNN = (
    flags[:, None, None] * 1.0
    for flags in (
        _LOSS > 0,
        _LOSS == 1,
        np.isin(_LOSS, (2, 3)),
        _NETWORK == 6,
        np.isin(_NETWORK, range(2, 6)),
        _NETWORK == 0,
    )
)


def classifier_tables(
    random: np.random.Generator, accuracy=0.0, disparity=0.0, tilt=0.0, seed_tilt=0.0, unsteady=1.0, seeds=(3,) * 7
) -> Tables:
    """Return a grid's tables, with planted effects and with each architecture's number of `seeds`.

    A seed moves accuracy by 0.6 points and disparity by 2, and the triplet loss's `unsteady` times as far. Parts of it
    are shared by all runs of the seed, by an architecture's losses, by a loss's architectures and by the data sets. The
    faces move each class's accuracy by 0.6 points, mostly alike for all seeds. A setting's luck in accuracy and in
    disparity is also its luck in women's shift, so that picking it flatters that too.
    """
    count, sets = max(seeds), len(DATASETS)

    def by_seed() -> np.ndarray:
        def draw(size: int) -> np.ndarray:
            return (random.normal(size=(size, count, 1)) + random.normal(size=(size, count, sets))) / np.sqrt(2)

        own = (0.3 * draw(6)[_LOSS] + 0.7 * draw(len(_MODELS))) * np.where(TRIPLET, unsteady, 1)
        return 0.35 * draw(1) + 0.55 * draw(7)[_NETWORK] + own

    def by_faces() -> np.ndarray:
        shared = 0.8 * random.normal(size=sets) + 0.42 * random.normal(size=(6, 1, sets))[_LOSS]
        return shared + 0.42 * random.normal(size=(len(_MODELS), count, sets))

    level, lean = by_seed(), by_seed()
    male, female = (
        0.8 + accuracy + 0.006 * level + sign * (disparity + 0.02 * lean) / 2 + 0.006 * by_faces() for sign in (1, -1)
    )
    values = np.stack([(male + female) / 2, male - female, male, female], axis=-1)
    errors = 0.006 * np.array([0.5**0.5, 2**0.5, 1, 1])
    axes = {"model": _MODELS, "seed": range(count), "dataset": DATASETS}
    measures = [("all", "all", "accuracy"), ("gender", "all", "disparity")]
    rows = axes | {"by group metric": measures + [("gender", group, "accuracy") for group in ("Male", "Female")]}
    run = np.arange(count)[:, None] < np.array(seeds)[_NETWORK, None, None]
    twin = (np.arange(count)[:, None] == 1) & ~ADDED.astype(bool)
    tilts = np.where(ADDED, tilt, seed_tilt) + 0.01 * (level - lean) / np.sqrt(2) + 0.005 * by_faces()
    shifts = 10 + 5 * np.stack([tilts, -tilts], axis=-1)

    def only(table: pd.DataFrame, kept: np.ndarray, size: int) -> pd.DataFrame:
        return table[np.broadcast_to(kept[..., None], (*male.shape, size)).ravel()]

    return {
        "metrics": only(frame(rows, errors, value=values), run, 4),
        "comparison": only(frame(rows, 0.84 * errors, difference=values - values[_FIRST]), run & (ADDED > 0), 4),
        "shifts": only(
            frame(axes | {"group": ("female", "male")}, shift=shifts, standard_error=0.05 / np.sqrt(2)),
            (run & ((ADDED > 0) | (np.arange(count)[:, None] > 0))) | twin,
            2,
        ),
    }


def classifiers(random: np.random.Generator, **planted) -> Iterable[Claim]:
    """Return the claims on one simulated grid."""
    return classifier_claims(Grid(classifier_tables(random, **planted), DESIGNS, "gender", DATASETS))


# Verifiers: the paper's models, a control and more baselines.

GROUPS = ("Black", "Asian", "White", "Indian")
LEFT_OUT = {
    "without_african": "African",
    "without_asian": "Asian",
    "without_white": "White",
    "without_indian": "Indian",
}
REPEATS = ("baseline_seed_1", "baseline_seed_2")
_VERIFIERS = ("baseline", *LEFT_OUT, "control", *REPEATS, "given", "also_given")
# These broadcast over models, groups and bands.
UNSEEN = np.eye(len(_VERIFIERS), 4, -1)[:, :, None] * np.isin(_VERIFIERS, list(LEFT_OUT))[:, None, None]
BIASED, HALF = UNSEEN.sum(axis=1, keepdims=True), UNSEEN * np.array([1, 1, 0, 0])[:, None]
LOW = np.array([1, 1, 0, 0, -0.5, -0.5, -0.5, -0.5])
AFRICAN, ASIAN = np.eye(4)[:2, :, None]


def verifier_tables(
    random: np.random.Generator, accuracy=0.0, importance=0.0, luck=1.0, groups: int = 4, dataset: str = "set"
) -> Tables:
    """Return the verifiers' tables on the first so many groups, with planted effects.

    A seed moves a group's accuracy by 0.7 points, and a band's importance by 0.3 for all groups and by `luck` times 0.1
    for each. The pairs move them by 0.4 and 0.1, mostly alike for all models.
    """
    models, bands = len(_VERIFIERS), len(LOW)

    def by_pairs(size: int) -> np.ndarray:
        return 0.8 * random.normal(size=(4, size)) + 0.6 * random.normal(size=(models, 4, size))

    by_seed = 0.005 * (random.normal(size=(models, 1, 1)) + random.normal(size=(models, 4, 1)))
    right = (0.9 + accuracy + by_seed + 0.004 * by_pairs(1))[:, :groups, 0]
    right = np.column_stack([right, right.std(axis=1)])
    by_seed = 0.003 * random.normal(size=(models, 1, bands)) + luck * 0.001 * random.normal(size=(models, 4, bands))
    shares = (1 / bands + importance + by_seed + 0.001 * by_pairs(bands))[:, :groups]
    gaps = (shares - shares.mean(axis=1, keepdims=True)) * groups / (groups - 1)
    p_values = 2 * ndtr(-np.abs(gaps) / (0.001 * np.sqrt(groups / (groups - 1)))) * groups * bands
    shares = np.concatenate([shares, shares.mean(axis=1, keepdims=True)], axis=1)
    errors = 0.001 * np.array([1] * groups + [groups**-0.5])[:, None]

    names = GROUPS[:groups]
    runs = {"model dataset by": [(model, dataset, "race") for model in _VERIFIERS]}
    rates = runs | {"group metric": [*((name, "accuracy") for name in names), ("all", "std")]}
    cells = runs | {"group pairs": [(name, "all") for name in (*names, "all")], "band": range(bands)}
    rate_errors = 0.004 * np.array([1] * groups + [groups**-0.5])
    changes = frame(cells, 0.85 * errors, difference=shares - shares[0])
    return {
        "metrics": frame(rates, rate_errors, value=right),
        "comparison": frame(rates, 0.85 * rate_errors, difference=right - right[0]).iloc[groups + 1 :],
        "frequency": frame(cells, errors, importance=shares),
        "band_tests": frame(
            runs | {"group": names, "band": range(bands)}, difference=gaps, p_value=p_values.clip(0, 1)
        ),
        "band_differences": changes.iloc[shares[0].size :],
    }


def verifiers(random: np.random.Generator, repeats: Sequence[str] = REPEATS, **planted) -> Iterable[Claim]:
    """Return the claims on one simulated set of verifiers."""
    return Verifiers(verifier_tables(random, **planted), LEFT_OUT, repeats).claims()


@dataclass(frozen=True)
class World:
    """A simulation, with the claims that are true in it and those that are false. The rest are not counted."""

    simulate: partial
    true: Sequence[str] = ()
    false: Sequence[str] = ()

    def rates(self, trials: int, seed: int = 0) -> dict[str, float]:
        """Return the share of trials in which each counted claim is supported."""
        random, found = np.random.default_rng(seed), Counter()
        for _ in range(trials):
            claims = list(self.simulate(random))
            found.update(words for words in (*self.true, *self.false) if named(claims, words).verdict == "supported")
        return {words: found[words] / trials for words in (*self.true, *self.false)}

    def weakened(self) -> "World":
        """Return this world with its effects at a quarter of their size."""
        effects = {name: effect / 4 for name, effect in self.simulate.keywords.items()}
        return World(partial(self.simulate.func, **effects), self.true)


def named(claims: Iterable[Claim], words: str) -> Claim:
    """Return the one claim that has these words."""
    (claim,) = (claim for claim in claims if words in claim.claim)
    return claim


def _but(claims: Sequence[str], *words: str) -> list[str]:
    return [each for each in claims if each not in words]


def _centred(effect: np.ndarray) -> np.ndarray:
    """Return an effect of the losses that leaves each family's mean as it is."""
    return effect - np.where(LARGE, effect[_NETWORK == 6].mean(axis=0), effect[_NETWORK < 6].mean(axis=0))


OF_VERIFIERS = (
    *("lowers the accuracy on that group", "more uneven", "Different frequencies", "for African faces"),
    *("for Asian faces", "Low bands matter more", "relies more on low bands", "widens the difference"),
)
OF_CLASSIFIERS = (
    *("changes the accuracy", "changes the disparity", "triplet loss alone lowers", "gives the highest disparity"),
    *("highest accuracy contains", "lowest disparity contains", "cluster by data set", "are more accurate"),
    *("are less disparate", "favour men on one", "On FARFace", "On CelebSET", "residual connections", "shift more"),
)
_TWO, _THREE = np.array([1, 1, 0, 0]), np.array([1, 1, 1, 0])
BIAS = {
    "accuracy": -0.1 * UNSEEN,
    "importance": LOW * (0.04 + 0.015 * AFRICAN - 0.015 * ASIAN + 0.05 * UNSEEN),
}
EFFECTS = {
    "accuracy": np.array([-0.08, 0.06, 0, -0.04]) + 0.06 * LARGE + 0.04 * ARCFACE - 0.04 * TRIPLET,
    "disparity": np.array([1, -1, 1, 1])
    * (np.array([0.36, 0.3, 0.4, 0.34]) - 0.12 * LARGE - 0.12 * ARCFACE + 0.1 * TRIPLET),
    "tilt": 0.1,
}
WORLDS = {
    "verifiers: no effect": World(partial(verifiers, luck=0), false=OF_VERIFIERS),
    "verifiers: a seed favours some group": World(
        partial(verifiers, luck=4), false=_but(OF_VERIFIERS, "Different frequencies")
    ),
    "verifiers: two groups": World(
        partial(verifiers, luck=4, groups=2), false=_but(OF_VERIFIERS, "Different frequencies")
    ),
    "verifiers: all groups change alike": World(
        partial(verifiers, importance=LOW * (0.03 * AFRICAN + 0.03 * BIASED)), false=["widens the difference"]
    ),
    "verifiers: one case short": World(
        partial(verifiers, accuracy=-0.1 * UNSEEN * _THREE[:, None], importance=0.05 * LOW * HALF),
        false=["lowers the accuracy on that group", "relies more on low bands", "widens the difference"],
    ),
    "verifiers: effects": World(partial(verifiers, **BIAS), true=OF_VERIFIERS),
    "classifiers: no effect": World(partial(classifiers), false=OF_CLASSIFIERS),
    "classifiers: an unsteady triplet loss": World(
        partial(classifiers, unsteady=3), false=_but(OF_CLASSIFIERS, "gives the highest disparity")
    ),
    "classifiers: borrowed seeds": World(partial(classifiers, seeds=(3, 1, 1, 1, 1, 1, 3)), false=OF_CLASSIFIERS),
    "classifiers: one case short": World(
        partial(
            classifiers,
            accuracy=_centred(0.04 * ARCFACE * (1 - FIRST_CNN) - 0.04 * TRIPLET * _THREE) + 0.06 * LARGE * _TWO,
            disparity=0.3 + _centred(0.1 * TRIPLET * _TWO - 0.12 * ARCFACE * (1 - FIRST_CNN)) - 0.12 * LARGE * _TWO,
            tilt=0.1,
            seed_tilt=0.1,
        ),
        false=[*OF_CLASSIFIERS[2:6], "are more accurate", "are less disparate", "shift more"],
    ),
    "classifiers: plain networks trade too": World(
        partial(classifiers, disparity=_centred(-0.12 * ADDED) + np.array([0.3, 0, 0, 0])),
        false=["residual connections", "favour men on one"],
    ),
    "classifiers: losses spread as data sets do": World(
        partial(classifiers, accuracy=0.05 * (np.array([0, 0, 1, 1]) + ARCFACE * np.where(LARGE, 1.25**0.5, 1))),
        false=["cluster by data set"],
    ),
    "classifiers: residuals trade": World(
        partial(classifiers, disparity=-0.1 * ADDED * RESIDUAL), true=["residual connections"]
    ),
    "classifiers: data sets differ": World(
        partial(classifiers, accuracy=np.array([-0.08, 0.06, 0, -0.04])),
        true=["cluster by data set"],
        false=_but(OF_CLASSIFIERS, "cluster by data set"),
    ),
    "classifiers: effects": World(
        partial(classifiers, **EFFECTS), true=_but(OF_CLASSIFIERS, "residual connections", "cluster by data set")
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.claims", description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    rates = {name: world.rates(trials, seed) for seed, (name, world) in enumerate(WORLDS.items(), 100)}
    weak = {
        words: rate for world in WORLDS.values() if world.true for words, rate in world.weakened().rates(trials).items()
    }
    print("| claim | worst null | where | truth found | at a quarter of its size |\n|---|---|---|---|---|")
    passed = True
    for words in (*OF_VERIFIERS, *OF_CLASSIFIERS):
        null, where = max((rates[name][words], name) for name, world in WORLDS.items() if words in world.false)
        power = min(rates[name][words] for name, world in WORLDS.items() if words in world.true)
        print(
            f"| {words} | {null:.1%} | {where.partition(': ')[2] if null else ''} | {power:.1%} | {weak[words]:.1%} |"
        )
        passed &= null <= 0.05 and power >= 0.8
    return not passed


if __name__ == "__main__":
    sys.exit(main())
