"""Define the study file: its keys, their defaults, and the checks that run before any job."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from faceaudit.audits.age import AgeAudit
from faceaudit.audits.base import Audit
from faceaudit.audits.blur import BlurAudit
from faceaudit.audits.classification import ClassificationAudit
from faceaudit.audits.corruptions import CorruptionsAudit
from faceaudit.audits.frequency import FrequencyAudit
from faceaudit.audits.identification import IdentificationAudit
from faceaudit.audits.mitigation import MitigationAudit
from faceaudit.audits.quality import QualityAudit
from faceaudit.audits.verification import ScoresAudit, VerificationAudit
from faceaudit.data.fetch.sources import SOURCES
from faceaudit.data.groupings import Column, checked_grouping, edges_of, without_edges
from faceaudit.data.readers import READERS
from faceaudit.explain.bands import Bands
from faceaudit.metrics.settings import Statistics
from faceaudit.models.entry import Model
from faceaudit.settings import Place, Settings, parse
from faceaudit.training.settings import LossWeights, Margin, Schedule, Search

NAME = r"[A-Za-z0-9][A-Za-z0-9_.+-]*"
CIRCUMSTANCES = {"device", "threads", "mirrors", "missing"}
"""The keys that say how a study runs, not what it computes."""


def _name(text: str) -> str:
    if not re.fullmatch(NAME, text):
        raise ValueError(f"'{text}' becomes a file name, so use only letters, digits and _ . + -")
    return text


def _distinct(by: tuple[str, ...]) -> tuple[str, ...]:
    edges_of(by)
    return tuple(dict.fromkeys(by))


Name = Annotated[str, AfterValidator(_name)]
Share = Annotated[float, Field(ge=0, le=1)]
Seeds = Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)]
By = Annotated[
    tuple[Annotated[str, AfterValidator(checked_grouping)], ...],
    Field(min_length=1),
    AfterValidator(_distinct),
]


class Sample(Settings):
    """A seeded subsample with as many faces in each group, or with `at_most` all of those in a smaller group."""

    by: Column
    per_group: PositiveInt
    at_most: bool | None = None


class DataSet(Settings):
    """Where faces come from: a `path`, else a download of the open `source`, or drawn by the `synthetic` reader.

    Attributes:
        attributes: A table of people, whose columns join their faces.
        gallery: A table of faces to enrol for identification, which follow its own.
        people: A range of shares of its people, to which it is narrowed.
    """

    reader: str = "table"
    path: Place | None = None
    source: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    attributes: Place | None = None
    gallery: Place | None = None
    pairs: Place | None = None
    aligned: bool | None = None
    people: tuple[Share, Share] | None = None
    sample: Sample | None = None
    optional: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require(self.reader, (*READERS, "synthetic"), "reader")
        if self.source is not None:
            _require(self.source, SOURCES, "source")
        if self.path is None and self.reader != "synthetic" and not (self.source and SOURCES[self.source].open):
            raise ValueError("give its 'path'")
        if self.people and self.people[0] >= self.people[1]:
            raise ValueError("'people' is a range of shares, such as [0, 0.7], so its second number must be the larger")
        return self


class VerifierTraining(Settings):
    """A baseline on all of a data set, and one model without each group in `leave_out`.

    Attributes:
        repeats: How many more baselines to train, with the next seeds, to show the luck of a training.
        audited_on: The data sets on which these models are audited, if not all.
    """

    dataset: Name
    by: Column = "ethnicity"
    leave_out: tuple[str, ...] = ()
    control: bool = False
    repeats: PositiveInt | None = None
    audited_on: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    network: Model = Model(model="iresnet34")
    schedule: Schedule
    loss: Margin = Margin()


class Embeddings(Settings):
    """A .npy file with a verifier's embedding for each row of a face table."""

    path: Place
    threshold: float | None = None


class Identification(IdentificationAudit):
    """In which data sets the verifiers search."""

    datasets: dict[Name, By] = Field(min_length=1)


class Verification(Settings):
    """Which verifiers are audited on which data sets, and by which columns: on pairs, and in a search."""

    datasets: dict[Name, By] = Field(default_factory=dict)
    models: dict[Name, Model] = Field(default_factory=dict)
    embeddings: dict[Name, Embeddings] | None = None
    training: VerifierTraining | None = None
    explain: bool = False
    explained_pairs: PositiveInt | None = None
    mitigation: MitigationAudit | None = None
    quality: QualityAudit | None = None
    corruptions: CorruptionsAudit | None = None
    identification: Identification | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.corruptions and self.embeddings:
            raise ValueError(
                "corruptions need a model to run on the changed photos; audit saved embeddings without them"
            )
        if self.corruptions and not self.datasets:
            raise ValueError("corruptions are measured on pairs, so give 'datasets'")
        return self


class Architecture(Settings):
    """One row of the grid. The first loss is the anchor that the others are compared with."""

    network: Model
    frozen: bool = False
    schedule: Schedule
    losses: dict[Name, LossWeights] = Field({"CE": LossWeights()}, min_length=1)
    seeds: Seeds | None = None


class Split(Settings):
    """Training, validation and test shares, dealt out by `unit`: a column such as `album`, or `image`."""

    unit: Column = "identity"
    fractions: tuple[float, float, float] = (0.8, 0.1, 0.1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if min(self.fractions[:2]) <= 0 or self.fractions[2] < 0 or abs(sum(self.fractions) - 1) > 1e-6:
            raise ValueError("fractions must sum to 1, with some training and some validation")
        return self


class ClassifierTraining(Settings):
    """The grid of architectures and losses. With one seed, `twin` trains the anchor loss once more with the next."""

    dataset: Name
    split: Split = Split()
    architectures: dict[Name, Architecture] = Field(min_length=1)
    seeds: Seeds = (0,)
    twin: bool = True
    search: Search = Search()


class Classification(Settings):
    """Which classifiers are audited on which data sets.

    Attributes:
        classes: In the order of the models' outputs, unless a model names its own.
        predicted: For each model that somebody else ran, the column of the face table with its predictions.
    """

    target: Column
    classes: tuple[str, ...] = Field(min_length=2)
    datasets: dict[Name, By] = Field(min_length=1)
    models: dict[Name, Model] = Field(default_factory=dict)
    predicted: dict[Name, Column] | None = None
    training: ClassifierTraining | None = None
    explain: tuple[Name, ...] = ()
    attributions: dict[Name, Name] = Field(default_factory=dict)
    quality: QualityAudit | None = None


class Age(AgeAudit):
    """Which age estimators are audited on which data sets."""

    datasets: dict[Name, By] = Field(min_length=1)
    models: dict[Name, Model] = Field(default_factory=dict)
    predicted: dict[Name, Column] | None = None
    training: ClassVar = None
    explain: ClassVar = False


class ScoreFile(Settings):
    """Scores that somebody else computed.

    Attributes:
        attributes: A table of people, whose columns join their pairs.
        failed: The score that stands for a failed comparison.
    """

    path: Place
    by: By
    distance: bool = False
    attributes: Place | None = None
    failed: float | None = None
    mitigation: MitigationAudit | None = None


class Study(Settings):
    """Everything that a run does. Relative paths start at the working directory."""

    output: Place
    title: str = "Face model audit"
    papers: bool = False
    caveat: str | None = None
    reference: Name | None = None
    show_faces: bool = False
    show_paths: bool | None = None
    seed: NonNegativeInt = 0
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    threads: PositiveInt = 8
    missing: Literal["stop", "skip"] = "stop"
    mirrors: dict[str, str] = Field(default_factory=dict)
    detector: Place | None = None
    datasets: dict[Name, DataSet] = Field(default_factory=dict)
    verification: Verification | None = None
    classification: Classification | None = None
    age: Age | None = None
    scores: dict[Name, ScoreFile] = Field(default_factory=dict)
    bands: Bands = Bands()
    statistics: Statistics = Statistics()

    @model_validator(mode="after")
    def _check(self) -> Self:
        tasks = [task for task in (self.verification, self.classification, self.age) if task]
        if not tasks and not self.scores:
            raise ValueError("nothing to do; add 'verification', 'classification', 'age' or 'scores'")
        for task in tasks:
            self._check_models(task)
            for name in (*_audited(task), *([task.training.dataset] if task.training else [])):
                _require(name, self.datasets, "data set")
        for name in {name for name, entry in self.datasets.items() if entry.gallery} - {*self._by("identification")}:
            raise ValueError(f"data set '{name}' has a gallery, but verification.identification does not name it")
        if (pairs := self.verification) and (training := pairs.training):
            for name in training.audited_on or _audited(pairs):
                _require(name, _audited(pairs), "verification data set")
                if name == training.dataset or _share_people(self.datasets[name], self.datasets[training.dataset]):
                    raise ValueError(
                        f"verification trains on '{training.dataset}', so audit other people than '{name}'"
                    )
            if training.audited_on and not pairs.models and set(_audited(pairs)) - set(training.audited_on):
                raise ValueError("verification has a data set on which no model is audited")
        if faces := self.classification:
            for name in (*faces.explain, *faces.attributions.values()):
                _require(name, faces.datasets, "classification data set")
            for name in faces.attributions:
                _require(name, (*faces.models, *(faces.training.architectures if faces.training else ())), "classifier")
            if len({name.casefold() for name in faces.classes}) < len(faces.classes):
                raise ValueError("classification.classes names a class twice")
        for name in self.mirrors:
            _require(name, SOURCES, "source")
        if shared := set(self.scores) & set(self.datasets):
            raise ValueError(f"'{shared.pop()}' names both a data set and a score file; rename one")
        return self

    def _check_models(self, task: Verification | Classification | Age) -> None:
        name = type(task).__name__.lower()
        key, saved = (
            ("embeddings", task.embeddings) if isinstance(task, Verification) else ("predicted", task.predicted)
        )
        if not (task.models or task.training):
            if not saved:
                raise ValueError(f"{name} needs 'models', '{key}' or 'training'")
            if (quality := getattr(task, "quality", None)) and not quality.columns:
                raise ValueError(
                    f"photo quality is measured in a model's crops; with '{key}', name columns of your own"
                )
            if task.explain:
                raise ValueError(f"an explanation needs a model to run, and '{key}' has none")
        if not _audited(task):
            raise ValueError(f"{name} needs 'datasets'")
        if key == "predicted" and any(model.threshold is not None for model in task.models.values()):
            raise ValueError("only a verifier takes a 'threshold'; remove it")
        if not isinstance(task, Classification) and any(model.classes for model in task.models.values()):
            raise ValueError("only a classifier takes 'classes'; remove them")
        readers = [entry.reader for dataset in _audited(task) if (entry := self.datasets.get(dataset))]
        if saved and (set(readers) - {"table"} or (key == "embeddings" and len(readers) > 1)):
            raise ValueError(f"'{key}' goes with the rows of one face table, so give a table and no other data set")

    def trains_on_cpu(self) -> bool:
        """Return whether the study trains some network, and keeps all its networks off any GPU."""
        return self.device == "cpu" and any(task and task.training for task in (self.verification, self.classification))

    def groupings(self, task: str) -> dict[str, tuple[str, ...]]:
        """Return the data sets or score files of a task, each with its `by` columns."""
        return {name: tuple(dict.fromkeys(map(without_edges, by))) for name, by in self._by(task).items()}

    def edges(self, task: str, dataset: str) -> dict[str, tuple[float, ...]] | None:
        """Return the columns of a data set or score file that are to be cut into bands, with their edges."""
        return edges_of(self._by(task)[dataset]) or None

    def _by(self, task: str) -> dict[str, tuple[str, ...]]:
        if task == "scores":
            return {name: file.by for name, file in self.scores.items()}
        return section.datasets if (section := self.section(task)) else {}

    def section(self, task: str) -> Any:
        """Return a task's part of the study, or None."""
        return (
            self.verification and self.verification.identification if task == "identification" else getattr(self, task)
        )

    def audits(self, task: str, dataset: str) -> list[Audit]:
        """Return the audits of one data set or score file: the task's own, then those that its section asks for."""
        section = self.scores[dataset] if task == "scores" else self.section(task)
        own = TASK_AUDITS[task]
        audits: list[Audit] = [own(**{key: getattr(section, key) for key in own.model_fields})]
        if isinstance(section, Verification) and section.explain:
            audits.append(
                FrequencyAudit(width=self.bands.width, pairs=section.explained_pairs, all_figures=self.papers)
            )
        if isinstance(section, Classification) and dataset in section.explain:
            audits.append(FrequencyAudit(width=self.bands.width))
        audits += [value for _, value in section if isinstance(value, Audit) and value.name not in TASK_AUDITS]
        if isinstance(section, Verification) and section.explain and section.corruptions:
            audits.append(BlurAudit(width=self.bands.width))
        return audits


TASK_AUDITS = {
    audit.name: audit for audit in (VerificationAudit, ClassificationAudit, IdentificationAudit, AgeAudit, ScoresAudit)
}
AUDITS: dict[str, type[Audit]] = {**TASK_AUDITS, FrequencyAudit.name: FrequencyAudit, BlurAudit.name: BlurAudit} | {
    option.name: option
    for section in (Verification, Classification, ScoreFile)
    for field in section.model_fields.values()
    for option in get_args(field.annotation)
    if Audit in getattr(option, "__mro__", ()) and option.name not in TASK_AUDITS
}
"""Every audit, by name. A field `NAME: SomeAudit | None = None` in a section is all that registers one."""


def _audited(task: Verification | Classification | Age) -> list[str]:
    """Return the data sets on which a section's models are run."""
    search = task.identification if isinstance(task, Verification) else None
    return list(task.datasets | (search.datasets if search else {}))


def _share_people(one: DataSet, other: DataSet) -> bool:
    """Return whether two entries take overlapping ranges of the people of one data set."""
    (start, stop), (other_start, other_stop) = one.people or (0, 1), other.people or (0, 1)
    same = (one.reader, one.path, one.options) == (other.reader, other.path, other.options)
    return same and bool(one.people or other.people) and start < other_stop and other_start < stop


def _require(name: str, known: Any, kind: str) -> None:
    if name not in known:
        raise ValueError(f"unknown {kind} '{name}'; choose from {', '.join(known) or '(none is defined)'}")


def parse_study(values: dict[str, Any], source: str) -> Study:
    """Validate the contents of a study file, reporting every fault with its key."""
    return parse(Study, values, source)
