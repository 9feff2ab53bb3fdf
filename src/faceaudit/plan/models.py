"""Describe the models that a plan covers: networks to run, and those of which there are only outputs."""

from dataclasses import dataclass

from faceaudit.models.entry import Model
from faceaudit.models.spec import ModelSpec


@dataclass(frozen=True)
class Saved:
    """A model that somebody else ran. Its outputs are in `source`: a file of embeddings, or a column."""

    name: str
    task: str
    source: str
    threshold: float | None = None
    twin = None

    @property
    def crop(self) -> str:
        """The name of the table that says which faces have an output, as that of crops does."""
        return f"@{self.task}-{self.name}"

    def members(self) -> list[tuple[str, int | None]]:
        """Return its name, without a seed."""
        return [(self.name, None)]


@dataclass(frozen=True)
class Network:
    """A model to audit, or a grid row's models.

    Attributes:
        stamps: The files that stand for its weights and code.
        runs: For a trained network, the losses (of classifiers) that each seed trains.
        twin: The seed that is trained only to measure the shift between seeds, if any.
    """

    name: str
    spec: ModelSpec
    entry: Model
    stamps: tuple[str, ...]
    runs: dict[int, tuple[str, ...]]
    twin: int | None = None

    @property
    def crop(self) -> str:
        """The name of its crop store."""
        return self.spec.preprocessing.store

    @property
    def threshold(self) -> float | None:
        """Its own threshold, if it has one."""
        return self.entry.threshold

    def members(self, seeds: int | None = None) -> list[tuple[str, int | None]]:
        """Return the name and seed of each of its models, for all seeds or the first so many."""
        runs = list(self.runs.items())[:seeds]
        if any(losses for _, losses in runs):
            return [(f"{self.name}/{loss}", seed) for seed, losses in runs for loss in losses]
        return [(self.name, next(iter(self.runs), None))]
