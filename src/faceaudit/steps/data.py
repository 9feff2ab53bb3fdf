"""Get from a data set as distributed to its face table, pairs, groups and split."""

from __future__ import annotations

import json
from dataclasses import replace
from math import comb
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from faceaudit import config
from faceaudit.data.fetch.sources import cache_path, hide_cache_folder
from faceaudit.data.readers import READERS, read_dataset
from faceaudit.errors import UserError
from faceaudit.plan.plan import ON_FACES, Plan
from faceaudit.steps.base import Step

if TYPE_CHECKING:
    import pandas as pd

    from faceaudit.data.dataset import Dataset
    from faceaudit.steps.job import Job


class Download(Step):
    """Fetch an open source into the cache that all studies share. The `location` names its checksums."""

    source: str
    location: str

    @classmethod
    def of(cls, plan: Plan, source: str = "yunet", **_: str) -> Self:
        return cls(source=source, location=str(cache_path(source)))

    def run(self, job: Job) -> None:
        from faceaudit.data.fetch.downloads import download

        download(self.source, mirror=job.mirrors.get(self.source))
        job.output("stamp").write_text(json.dumps({"source": self.source, "location": self.location}))


class Detector(Download):
    """Fetch the default detector, if a data set has faces that need it. Compute nodes often have no network."""

    def run(self, job: Job) -> None:
        if job.facts_of("faces")["needs_detector"]:
            super().run(job)
        else:
            job.output("stamp").write_text("{}")


class Draw(Step):
    """Draw a synthetic data set."""

    options: dict[str, Any]

    @classmethod
    def of(cls, plan: Plan, dataset: str) -> Self:
        return cls(options=plan.datasets[dataset].options)

    def run(self, job: Job) -> None:
        from inspect import getfullargspec

        from faceaudit.data.synthetic import write_synthetic

        known = getfullargspec(write_synthetic).kwonlyargs
        if unknown := set(self.options) - set(known):
            raise UserError(f"the synthetic reader has no option '{unknown.pop()}'; it has {', '.join(known)}")
        write_synthetic(job.output("folder"), **self.options)


class Faces(Step):
    """Read a data set into a face table, a pair list and notes on its labels.

    Attributes:
        attributes, gallery: A table of people, and one of faces to enrol.
        paired: Whether verifiers are audited on it.
        paired_only: Whether that is its only use, so that faces which are in no pair can be dropped.
        searched: Whether networks search it, whose set-up is then checked on some pairs.
    """

    dataset: str
    reader: str
    reader_version: int = 1
    path: str
    options: dict[str, Any]
    attributes: str | None = None
    gallery: str | None = None
    pairs: str | None = None
    aligned: bool | None = None
    people: tuple[float, float] | None = None
    sample: config.Sample | None = None
    paired: bool
    paired_only: bool
    searched: bool | None = None
    seed: int

    @classmethod
    def of(cls, plan: Plan, dataset: str) -> Self:
        entry, verification, classification = plan.datasets[dataset], plan.study.verification, plan.study.classification
        drawn = entry.reader == "synthetic"
        other_uses = [task.training.dataset for task in (verification, classification) if task and task.training]
        other_uses += (name for task in ON_FACES if task != "verification" for name in plan.study.groupings(task))
        paired = bool(verification and dataset in verification.datasets)
        return cls(
            dataset=dataset,
            reader="table" if drawn else entry.reader,
            reader_version=READERS["table" if drawn else entry.reader],
            path=f"{plan.layout.drawn(dataset)}/faces.csv" if drawn else plan.inputs[f"data-{dataset}"].location,
            options={} if drawn else entry.options | plan.table_options(dataset),
            attributes=entry.attributes,
            gallery=entry.gallery,
            pairs=entry.pairs,
            aligned=entry.aligned,
            people=entry.people,
            sample=entry.sample,
            paired=paired,
            paired_only=paired and dataset not in other_uses,
            searched=bool(dataset in plan.audited["identification"] and plan.networks["verification"]) or None,
            seed=plan.study.seed,
        )

    def read(self) -> Dataset:
        """Return the data set with the user's attributes and pairs, narrowed to its people and its sample."""
        from faceaudit.data.faces import check_groups
        from faceaudit.data.pairs import keep_faces, read_pairs
        from faceaudit.data.people import with_gallery, with_people
        from faceaudit.data.splits import balanced_sample, range_of_people

        dataset = read_dataset(self.reader, Path(self.path), **self.options)
        if self.gallery:
            gallery = read_dataset("table", Path(self.gallery), **(self.options if self.reader == "table" else {}))
            dataset = with_gallery(dataset, gallery, Path(self.gallery))
        if self.attributes:
            dataset = with_people(dataset, Path(self.attributes))
        if self.people and not self.pairs:  # Little of a published list would be left.
            dataset = replace(dataset, pairs=None)
        if self.pairs:
            dataset = replace(dataset, pairs=read_pairs(Path(self.pairs), dataset.faces))
        if self.people:
            dataset = keep_faces(dataset, range_of_people(dataset.faces, *self.people, self.seed))
        if sample := self.sample:
            check_groups(dataset.faces, [sample.by], self.path)
            chosen = balanced_sample(
                dataset.faces, sample.by, sample.per_group, self.seed, at_most=bool(sample.at_most)
            )
            dataset = keep_faces(dataset, chosen)
        return dataset

    def run(self, job: Job) -> None:
        from faceaudit.data.pairing import FEW_IMPOSTORS, make_pairs
        from faceaudit.storage import empty

        dataset = self.read()
        if self.paired:
            source = job.facts["pairs"] = "made" if dataset.pairs is None else "given" if self.pairs else "published"
            dataset = self._with_pairs(dataset, source)
        elif self.searched:
            pairs = make_pairs(dataset.faces, self.seed, FEW_IMPOSTORS)
            dataset = replace(dataset, pairs=pairs.assign(fold=0, drawn=False))
        aligned = dataset.aligned if self.aligned is None else self.aligned
        has_landmarks = "_x1" in dataset.faces and dataset.faces["_x1"].notna().all()
        # A study that names its data by a relative path can be moved.
        inside = dataset.root.is_relative_to(Path.cwd()) and not Path(self.path).is_absolute()
        root = dataset.root.relative_to(Path.cwd()) if inside else dataset.root
        job.facts |= {
            "root": hide_cache_folder(f"{root}/"),
            "aligned": aligned,
            "needs_detector": not (aligned or has_landmarks),
        }
        job.write("faces", dataset.faces)
        job.write("pairs", dataset.pairs if self.paired or self.searched else empty("pairs"))
        job.write("notes", dataset.notes.assign(dataset=self.dataset))

    def _with_pairs(self, dataset: Dataset, source: str) -> Dataset:
        import numpy as np
        import pandas as pd

        from faceaudit.data.pairing import extra_impostor_pairs, make_pairs
        from faceaudit.data.pairs import keep_faces, with_folds

        if dataset.pairs is not None and self.paired_only:
            used = np.zeros(len(dataset.faces), dtype=bool)
            used[dataset.pairs[["a", "b"]].to_numpy()] = True
            dataset = keep_faces(dataset, used)
        faces, notes = dataset.faces, {}
        pairs = with_folds(make_pairs(faces, self.seed) if dataset.pairs is None else dataset.pairs, faces, self.seed)
        pairs = pairs.assign(drawn=False)
        if source == "published" and len(further := extra_impostor_pairs(pairs, faces, self.seed)):
            pairs = pd.concat([pairs, further.assign(fold=pairs["fold"].iloc[0], drawn=True)], ignore_index=True)
            notes["impostor pairs drawn beyond the list, for all measures but accuracy"] = len(further)
        if source == "made" and len(pairs) < (possible := comb(int(faces["identity"].count()), 2)):
            notes[f"pairs in a seeded draw from all {possible:,}"] = len(pairs)
        drawn = pd.DataFrame(notes.items(), columns=["what", "count"])
        return replace(dataset, pairs=pairs, notes=pd.concat([dataset.notes, drawn]) if notes else dataset.notes)


class Groups(Step):
    """Check the columns that an audit names, before any model runs, and count each group's faces and people."""

    version = 2

    task: str
    dataset: str
    by: tuple[str, ...]
    edges: dict[str, tuple[float, ...]] | None = None
    target: str | None = None
    classes: tuple[str, ...] = ()
    numbers: dict[str, tuple[float, float] | None] | None = None

    @classmethod
    def of(cls, plan: Plan, task: str, dataset: str) -> Self:
        by, edges = plan.audited[task][dataset], plan.study.edges(task, dataset)
        numbers = {
            name: within for audit in plan.study.audits(task, dataset) for name, within in audit.numbers().items()
        }
        return cls(task=task, dataset=dataset, by=by, edges=edges, numbers=numbers or None, **plan.target(task))

    def count(self, faces: pd.DataFrame) -> pd.DataFrame:
        """Return the groups table, or raise UserError if the faces cannot be audited by these columns."""
        import pandas as pd

        from faceaudit.data.bands import as_numbers, cut_into_bands
        from faceaudit.data.dataset import Notes
        from faceaudit.data.faces import check_groups
        from faceaudit.data.labels import class_numbers, columns_of

        source, counts = f"data set '{self.dataset}'", []
        for name, within in (self.numbers or {}).items():
            as_numbers(faces, name, source, within)
        raw, faces = faces, cut_into_bands(faces, self.by, self.edges, source, Notes(), self.target)
        check_groups(faces, list(self.by), source)
        own = {
            "classification": ("label", "prediction"),
            "identification": ("enrolled",),
            "age": ("true_age", "estimate"),
        }
        reserved = {"failed", *own.get(self.task, ())}
        for column in reserved.intersection(columns_of(self.by)) - ({self.target} & {"label"}):
            raise UserError(f"{source}: the audit has a column '{column}' of its own; give yours another name")
        if self.target:
            faces = faces[class_numbers(raw, self.target, self.classes, source) >= 0]
        for by in dict.fromkeys(filter(None, [*self.by, self.target])):
            sizes = faces.groupby(by.split("+"), observed=True)["identity"].agg(faces="size", people="nunique")
            names = ["+".join(key) if isinstance(key, tuple) else key for key in sizes.index]
            counts.append(sizes.assign(by=by, group=names, people=sizes["people"].where(sizes["people"] > 0)))
        return pd.concat(counts, ignore_index=True).assign(dataset=self.dataset, task=self.task)

    def run(self, job: Job) -> None:
        job.write("groups", self.count(job.read("faces")))


class Split(Step):
    """Deal a data set's faces into training, validation and test parts, and measure what leaks between them."""

    dataset: str
    split: config.Split
    target: str
    classes: tuple[str, ...]
    seed: int

    @classmethod
    def of(cls, plan: Plan, dataset: str) -> Self:
        split = plan.classifier_training.split
        return cls(dataset=dataset, split=split, seed=plan.study.seed, **plan.target("classification"))

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit.data.labels import class_numbers
        from faceaudit.data.splits import identity_leakage, split_faces

        faces = job.read("faces")
        labelled = class_numbers(faces, self.target, self.classes, f"data set '{self.dataset}'") >= 0
        faces = faces[labelled].reset_index(drop=True)
        parts = np.full(len(labelled), "unlabelled", dtype=object)
        parts[labelled] = split_faces(faces, **self.split.model_dump(), stratify=self.target, seed=self.seed)
        job.write("split", pd.DataFrame({"split": parts}))

        tested, notes = int((parts == "test").sum()), []
        if tested and faces["identity"].notna().any():
            share = identity_leakage(faces, parts[labelled])
            what = f"test faces whose person is also in training, after a split by {self.split.unit}"
            notes.append({"what": what, "count": round(share * tested), "examples": f"{share:.1%} of {tested}"})
        job.write("notes", pd.DataFrame(notes).assign(dataset=self.dataset))
