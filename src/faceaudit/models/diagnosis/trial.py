"""Try the usual scalings, channel orders, framings and class orders on a model, to find those that suit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faceaudit.data.images.samples import Framing
from faceaudit.models.diagnosis.judges import Judge, Result
from faceaudit.models.inference.arrays import Device, Runner, as_batch, fetch, in_order, per_channel, put
from faceaudit.models.spec import Preprocessing

Triple = tuple[float, ...]
# Means and deviations, red first.
_SCALINGS: dict[str, tuple[Triple, Triple]] = {
    "0..255": ((0,), (1,)),
    "-1..1": ((127.5,), (127.5,)),
    "0..1": ((0,), (255,)),
    "ImageNet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "ImageNet mean only": ((123.675, 116.28, 103.53), (1,)),
    "-0.5..0.5": ((127.5,), (255,)),
}
_FINALISTS = 3
_FAILED = Result(-np.inf, np.nan, np.full(1, np.nan))
ALMOST_AS_GOOD = 0.97


class Scaling(NamedTuple):
    """A channel order, with `mean` and `std` in that order."""

    name: str
    color: str
    mean: Triple
    std: Triple

    @property
    def options(self) -> str:
        mean, std = (",".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        return f"--color {self.color} --mean {mean} --std {std}"


USUAL_SCALINGS = [
    Scaling(name, color, mean[::step], std[::step])
    for name, (mean, std) in _SCALINGS.items()
    for color, step in (("rgb", 1), ("bgr", -1))
]


@dataclass(frozen=True)
class Trial:
    """One set-up, and how well the model did with it. A classifier gets the order of classes that suits it best."""

    scaling: Scaling
    framing: Framing
    result: Result

    @property
    def reordered(self) -> bool:
        return list(self.result.order) != sorted(self.result.order)

    def options(self, scaling: Scaling | None, framing: Framing, classes: Sequence[str]) -> str:
        """Return the options that lead to this set-up from a given scaling, framing and order of classes."""
        words = [self.scaling.options] * (self.scaling != scaling)
        words += [self.framing.options(framing)] * (self.framing != framing)
        return " ".join(words + [f"--classes {','.join(classes[n] for n in self.result.order)}"] * self.reordered)


class Trials:
    """A search for the set-up that suits a model, on a sample of faces.

    Args:
        runner: The model, which applies `preprocessing` to its pixels.
        crops: The sample in each framing, beginning with the given one.
        scalings: Those to try beside the given one.
    """

    def __init__(
        self,
        runner: Runner,
        preprocessing: Preprocessing,
        crops: Mapping[Framing, np.ndarray],
        judge: Judge,
        device: Device,
        scalings: Sequence[Scaling] = USUAL_SCALINGS,
    ) -> None:
        self._scalings = scalings
        self._runner, self._crops, self._judge, self._device = runner, crops, judge, device
        self.scaling = Scaling("as given", preprocessing.color, preprocessing.mean, preprocessing.std)
        self.framing = next(iter(crops))

    def run(self, scaling: Scaling, framing: Framing, faces: int | None = None, *, reorder: bool = True) -> Trial:
        """Return how the model does with one set-up, on the sample or on its first `faces`."""
        device, own = self._device, self.scaling
        pixels = in_order(as_batch(put(self._crops[framing][:faces], device)), scaling.color)
        wanted = (pixels - per_channel(scaling.mean, device)) / per_channel(scaling.std, device)
        # These are the pixels that the runner's own preprocessing turns into the wanted input.
        undone = wanted * per_channel(own.std, device) + per_channel(own.mean, device)
        outputs = fetch(self._runner(in_order(undone, own.color)))
        return Trial(scaling, framing, self._judge(outputs, reorder=reorder) if np.isfinite(outputs).all() else _FAILED)

    def finalists(self) -> list[Trial]:
        """Return the set-ups that do best on a few faces, tried again on the whole sample, best first."""
        scalings = [self.scaling, *self._scalings]
        screened = _ranked([self.run(one, other, self._judge.few) for one in scalings for other in self._crops])
        single = [trial for trial in screened if self.changes(trial) == 1]
        setups = [(self.scaling, self.framing)]
        setups += [(trial.scaling, trial.framing) for trial in (*single[:_FINALISTS], *screened[:_FINALISTS])]
        return _ranked([self.run(*setup) for setup in dict.fromkeys(setups)])

    def best_setups(self) -> tuple[Trial, list[Trial]]:
        """Return the given set-up, and those that are clearly better with the fewest changes: usually one, or none."""
        given = self.run(self.scaling, self.framing, reorder=False)
        better = [trial for trial in self.finalists() if trial.result.has_far_fewer_errors(given.result)]
        best = next((trial.result for trial in better if trial.result.clearly_beats(given.result)), None)
        sufficient = [trial for trial in better if best and not best.clearly_beats(trial.result)]
        fewest = [trial for trial in sufficient if self.changes(trial) == min(map(self.changes, sufficient))]
        return given, [trial for trial in fewest if trial.result.quality >= ALMOST_AS_GOOD * fewest[0].result.quality]

    def changes(self, trial: Trial) -> int:
        """Return how many of the scaling and the framing differ from the given ones."""
        return (trial.scaling != self.scaling) + (trial.framing != self.framing)


def _ranked(trials: list[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -trial.result.quality)
