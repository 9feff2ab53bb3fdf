"""Test the claims of "Exploring Disparity-Accuracy Trade-offs"."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from math import hypot, nan, sqrt

import numpy as np

from faceaudit.papers.claims.cases import Case, Claim, Noise, all_of, any_of, estimate, judge
from faceaudit.papers.claims.designs import Stage
from faceaudit.papers.claims.grid import Grid, Row, freedom_of

Cases = dict[str, Case]
Differences = Mapping[Row, tuple[np.ndarray, np.ndarray]]
"""For each architecture, values (seeds, data sets) and their errors from each data set's faces."""

_RQ1, _RQ2, _RQ3 = "Accuracy vs. Disparity", "Direction of Disparity", "Change in Male and Female Accuracies"
_GENDERS = "classes female and male"
_BEST = {"accuracy": "highest accuracy", "size": "lowest disparity"}


def classifier_claims(grid: Grid) -> Iterator[Claim]:
    """Yield each claim with its verdict."""
    for measure in ("accuracy", "disparity"):
        yield judge(
            f"{_RQ1}, takeaways",
            f"The loss changes the {measure}.",
            "some",
            _loss_matters(grid, measure),
            "The distance from the first loss",
            f"{measure} under several losses",
        )
    yield judge(
        f"{_RQ1}, InstructBLIP (b)",
        "The triplet loss alone lowers the accuracy of the small CNN and of the frozen model, on each data set.",
        "all",
        _triplet_costs_accuracy(grid),
        "The accuracy lost against the first loss",
        "model trained from scratch or frozen, with the triplet loss alone and without it",
    )
    yield judge(
        f"{_RQ2}, LibfaceID (c)",
        "In the small CNN, the triplet loss gives the highest disparity on most data sets.",
        "most",
        _triplet_is_most_disparate(grid),
        "Its absolute disparity minus the highest other loss's",
        f"model trained from scratch with the triplet loss alone and with another, on the {_GENDERS}",
    )
    for measure, best in _BEST.items():
        yield judge(
            "Table 3; Discussion, Summary",
            f"Each architecture's setting with the {best} contains ArcFace.",
            "all",
            _arcface_is_best(grid, measure),
            "The lead of the best loss with ArcFace over the best without",
            f"{best} to compare between losses with and without ArcFace",
        )
    yield judge(
        f"{_RQ1}, takeaways",
        "An architecture's results cluster by data set, whatever the loss.",
        "all",
        _clusters(grid),
        "The spread of accuracy and disparity between data sets minus that between losses",
        f"architecture with several losses on several data sets, and the {_GENDERS}",
    )
    for section, measure, sign, words in ((_RQ1, "accuracy", 1, "more accurate"), (_RQ2, "size", -1, "less disparate")):
        yield judge(
            f"{section}, takeaways",
            f"Larger, pretrained models are {words}.",
            "most",
            _larger_is_better(grid, measure, sign),
            "The larger family's lead",
            "two families of different kinds (from scratch, fine-tuned, frozen)" + f" with the {_GENDERS}" * (sign < 0),
        )
    yield judge(
        f"{_RQ2}, takeaways",
        "The same models favour men on one data set and women on another.",
        "some",
        _direction_flips(grid),
        "The smaller of a family's largest disparities for men and for women",
        f"model tested on several data sets with the {_GENDERS}",
    )
    for name, group, sign in (("FARFace", "women", 1), ("CelebSET", "men", -1)):
        yield judge(
            f"{_RQ2}, Figure 4",
            f"On {name}, every model is less accurate for {group}.",
            "all",
            _every_run(grid, name.lower(), sign),
            f"The accuracy that {group} lack",
            f"results on {name} (a data set named {name.lower()})",
        )
    yield judge(
        f"{_RQ3}, LibfaceID (a)",
        "With residual connections, the added losses trade men's accuracy for women's.",
        "most",
        _residuals_trade(grid),
        "The least of men's loss, women's gain, and how far that trade exceeds the plain networks'",
        f"Levi-Hassner networks with and without residuals, under several losses and with the {_GENDERS}",
    )
    shifts, remark = _women_shift_more(grid)
    yield judge(
        f"{_RQ3}, takeaways; Table 3",
        "In the most accurate and the least disparate settings, women's embeddings shift more than men's on average.",
        "all",
        shifts,
        "Women's shift minus men's",
        f"shifts between losses with the {_GENDERS}",
        unit="percent of their mean",
        remark=remark,
    )


def _loss_matters(grid: Grid, measure: str) -> Cases:
    return {
        f"{row.design.name}/{loss} on {dataset}": Case(abs(value), 2 * min(p_for, p_against), 1, seeded)
        for row in grid.rows
        for loss in row.design.losses[1:]
        for dataset, (value, p_for, p_against, seeded) in zip(
            grid.datasets, grid.between_losses(row, measure, loss, row.design.losses[0]), strict=True
        )
    }


def _shares(rows: Sequence[Row], total: float = 1) -> dict[Row, float]:
    return dict.fromkeys(rows, total / len(rows))


def _average(grid: Grid, found: Differences, weights: Mapping[Row, float] | None = None) -> list[Case]:
    """Return each data set's case for the mean over architectures, or a weighted sum. Their faces' errors add up."""
    weights = weights or _shares(list(found))
    faces = np.sum([abs(weight) * found[row][1] for row, weight in weights.items()], axis=0)
    return [
        grid.mean({row: values[:, place] for row, (values, _) in found.items()}, weights, error)
        for place, error in enumerate(faces)
    ]


def _by_dataset(grid: Grid, name: str, *conditions: list[Case]) -> Cases:
    """Return a named case for each data set: that all the conditions hold on it."""
    return {
        f"{name} on {dataset}": all_of(cases) if np.isfinite([case.value for case in cases]).all() else Case(nan, 1, 1)
        for dataset, *cases in zip(grid.datasets, *conditions, strict=True)
    }


def _with_triplet(grid: Grid, *stages: Stage) -> Iterator[tuple[str, list[Row]]]:
    for family, members in grid.families.items():
        rows = [row for row in members if row.design.triplet and row.design.losses[0] not in row.design.triplet]
        if rows and rows[0].design.stage in stages:
            yield family, rows


def _triplet_costs_accuracy(grid: Grid) -> Cases:
    cases: Cases = {}
    for family, rows in _with_triplet(grid, Stage.FROM_SCRATCH, Stage.FROZEN):
        found = {row: row.difference("accuracy", row.design.losses[0], row.design.triplet[0]) for row in rows}
        cases |= _by_dataset(grid, family, _average(grid, found))
    return cases


def _triplet_is_most_disparate(grid: Grid) -> Cases:
    cases: Cases = {}
    for family, rows in _with_triplet(grid, Stage.FROM_SCRATCH):
        rivals: dict[str, dict[Row, tuple[np.ndarray, np.ndarray]]] = {}
        for row in rows:
            for loss in row.design.losses:
                if loss not in row.design.triplet:
                    rivals.setdefault(loss, {})[row] = row.difference("size", row.design.triplet[0], loss)
        cases |= _by_dataset(grid, family, *(_average(grid, found) for found in rivals.values()))
    return cases


def _pick(row: Row, measure: str) -> tuple[int, int] | None:
    """Return the loss and the data set of an architecture's row in Table 3, which leaves out the first loss."""
    means = row.values["accuracy" if measure == "accuracy" else "disparity"][1:].mean(axis=1)
    if not np.isfinite(means).any():
        return None
    loss, place = divmod(int(np.nanargmax(means if measure == "accuracy" else -np.abs(means))), means.shape[1])
    return loss + 1, place


def _arcface_is_best(grid: Grid, measure: str) -> Cases:
    """Return for each architecture the case that, on its pick's data set, a loss with ArcFace beats all without."""
    cases, order = {}, 1 if measure == "accuracy" else -1
    for row in grid.rows:
        others = [loss for loss in row.design.losses if loss not in row.design.arcface]
        if row.design.arcface and others and (pick := _pick(row, measure)):
            wins = [
                all_of([grid.between_losses(row, measure, *(loss, other)[::order])[pick[1]] for other in others])
                for loss in row.design.arcface
            ]
            cases[f"{row.design.name} on {grid.datasets[pick[1]]}"] = any_of(wins).picked_from(len(grid.datasets))
    return cases


def _clusters(grid: Grid) -> Cases:
    def lead(points: np.ndarray) -> np.ndarray:
        """Return the spread of the data sets' centres minus the losses' about them, from (2, losses, ..., sets)."""
        between, within = points.mean(axis=1).var(axis=-1, ddof=1), points.var(axis=1, ddof=1).mean(axis=-1)
        return np.sqrt(between.sum(axis=0)) - np.sqrt(within.sum(axis=0))

    cases = {}
    for family, members in grid.families.items():
        parts, faces = {}, []
        for row in members:
            if len(row.design.losses) > 1 and len(grid.datasets) > 1:
                points = np.array([row.values["accuracy"], row.values["size"]])
                # A seed's noise widens a spread, so the value is that of the seeds' means.
                parts[row] = (each := lead(points)) - each.mean() + lead(points.mean(axis=2))
                faces.append(sqrt(np.mean(row.errors["accuracy"] ** 2 + row.errors["size"] ** 2)))
        if parts:
            cases[family] = grid.mean(parts, _shares(list(parts)), float(np.mean(faces)))
    return cases


def _over_losses(rows: Sequence[Row], measure: str, sign: int = 1) -> Differences:
    return {row: (sign * row.values[measure].mean(axis=0), row.errors[measure].mean(axis=(0, 1))) for row in rows}


def _larger_is_better(grid: Grid, measure: str, sign: int) -> Cases:
    cases: Cases = {}
    for (name, large), (other, small) in permutations(grid.families.items(), 2):
        if large[0].design.stage > small[0].design.stage:
            found, weights = _over_losses(large + small, measure, sign), _shares(large) | _shares(small, -1)
            cases |= _by_dataset(grid, f"{name} over {other}", _average(grid, found, weights))
    return cases


def _direction_flips(grid: Grid) -> Cases:
    cases = {}
    for family, rows in grid.families.items():
        sides = [_average(grid, _over_losses(rows, "disparity", sign)) for sign in (1, -1)]
        sides = [[case for case in side if np.isfinite(case.value)] for side in sides]
        if len(sides[0]) > 1:
            # A run's data sets cannot show that no other data set would turn the direction.
            cases[family] = all_of([any_of(side) for side in sides])._replace(p_against=1)
    return cases


def _every_run(grid: Grid, dataset: str, sign: int) -> Cases:
    """Return a case for each trained model. It is about that model, so only the faces' error counts."""
    return {
        f"{row.design.name}/{loss}, seed {seed}": estimate(
            sign * row.values["disparity"][a, b, place], row.errors["disparity"][a, b, place]
        )
        for place, name in enumerate(grid.datasets)
        if name.casefold() == dataset
        for row in grid.rows
        for a, loss in enumerate(row.design.losses)
        for b, seed in enumerate(row.seeds)
    }


def _residuals_trade(grid: Grid) -> Cases:
    rows = [row for row in grid.rows if row.design.residual is not None and len(row.design.losses) > 1]
    residual, plain = ([row for row in rows if row.design.residual is wanted] for wanted in (True, False))
    if not residual or not plain:
        return {}

    def change(measure: str, weights: dict[Row, float]) -> list[Case]:
        found = {
            row: (
                row.values[measure][1:].mean(axis=0) - row.values[measure][0],
                row.paired[measure][1:].mean(axis=(0, 1)),
            )
            for row in rows
        }
        return _average(grid, found, weights)

    beyond_plain = change("disparity", _shares(residual, -1) | _shares(plain))
    men, women = change("male", _shares(residual, -1)), change("female", _shares(residual))
    return _by_dataset(grid, "lbfc", men, women, beyond_plain)


def _women_shift_more(grid: Grid) -> tuple[Cases, str]:
    """Return a case for each half of Table 3, and a sentence on the shift that a new seed alone brings.

    Support needs women's lead to exceed both zero and their lead under a new seed. No error shrinks in the mean over
    architectures, since the luck of being picked does not either.
    """
    cases, remarks = {}, []
    for measure, best in _BEST.items():
        picks = {row: pick for row in grid.rows if (pick := _pick(row, measure))}
        picks = {row: (a, b) for row, (a, b) in picks.items() if np.isfinite(row.values["tilt"][a, :, b]).all()}
        usable = {row: pick for row, pick in picks.items() if row.reseeded[pick[1]] and grid.stand_ins(row)}
        if not (picks := usable or picks):
            continue
        found, own, beyond = [], [], []
        for row, (loss, place) in picks.items():
            reseeded = np.mean(row.reseeded[place] or [(nan, nan)], axis=0)
            found.append([row.values["tilt"][loss, :, place].mean(), row.errors["tilt"][loss, :, place].mean()])
            found[-1].extend(reseeded)
            known = [each for each in grid.stand_ins(row) if len(each.design.losses) > 1] if usable else []
            variances = [each.values["tilt"][1:, :, place].var(axis=1, ddof=1).mean() for each in known]
            spread = sqrt(np.mean(variances) if variances else nan) / len(picks)
            own.append(Noise(spread / sqrt(len(row.seeds)), freedom_of(known)))
            # The shifts between seeds all start from the first seed, so they count as one run.
            beyond.append(Noise(spread * sqrt(1 / len(row.seeds) + 1), freedom_of(known)))
        tilt, error, by_seed, seed_error = np.mean(found, axis=0)
        case, excess = estimate(tilt, error, *own), estimate(tilt - by_seed, hypot(error, seed_error), *beyond)
        settings = max(len(row.design.losses) - 1 for row in picks) * len(grid.datasets)
        name = f"{best}, {len(picks)} of {len(grid.rows)} architectures"
        cases[name] = case._replace(p_for=max(case.p_for, excess.p_for)).picked_from(settings)
        remarks += [f"{100 * by_seed:+.2f} ({best})"] if np.isfinite(by_seed) else []
    return cases, f"A new seed alone gives {', '.join(remarks)}." * bool(remarks)
