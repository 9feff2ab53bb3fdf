"""Read a data set into a face table, a pair list and notes on its labels."""

from dataclasses import replace
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.dataset import Dataset
from faceaudit.data.faces import check_groups
from faceaudit.data.fetch.sources import portable
from faceaudit.data.pairing import further_impostors, make_pairs
from faceaudit.data.pairs import keep_faces, read_pairs, with_folds
from faceaudit.data.readers import read_dataset
from faceaudit.data.splits import balanced_sample
from faceaudit.jobs.job import Job


def run(job: Job) -> None:
    settings = job.settings
    dataset = read_dataset(settings["reader"], Path(settings["path"]), **settings["options"])
    if settings["pairs"]:
        dataset = replace(dataset, pairs=read_pairs(Path(settings["pairs"]), dataset.faces))
    if sample := settings["sample"]:
        check_groups(dataset.faces, [sample["by"]], settings["path"])
        chosen = balanced_sample(dataset.faces, sample["by"], sample["per_group"], settings["seed"])
        dataset = keep_faces(dataset, chosen)
    if settings["paired"]:
        source = "made" if dataset.pairs is None else "given" if settings["pairs"] else "published"
        dataset, job.facts["pairs"] = _with_pairs(dataset, source, settings["paired_only"], settings["seed"]), source

    aligned = dataset.aligned if settings["aligned"] is None else settings["aligned"]
    has_landmarks = "_x1" in dataset.faces and dataset.faces["_x1"].notna().all()
    # A study that names its data by a relative path can be moved.
    inside = dataset.root.is_relative_to(Path.cwd()) and not Path(settings["path"]).is_absolute()
    root = dataset.root.relative_to(Path.cwd()) if inside else dataset.root
    job.facts |= {"root": portable(f"{root}/"), "aligned": aligned, "needs_detector": not (aligned or has_landmarks)}
    job.write("faces", dataset.faces)
    job.write("pairs", dataset.pairs if settings["paired"] else pd.DataFrame())
    job.write("notes", dataset.notes.assign(dataset=settings["dataset"]))


def _with_pairs(dataset: Dataset, source: str, paired_only: bool, seed: int) -> Dataset:
    if dataset.pairs is not None and paired_only:
        used = np.zeros(len(dataset.faces), dtype=bool)
        used[dataset.pairs[["a", "b"]].to_numpy()] = True
        dataset = keep_faces(dataset, used)
    faces = dataset.faces
    pairs = with_folds(make_pairs(faces, seed) if dataset.pairs is None else dataset.pairs, faces, seed)
    pairs = pairs.assign(drawn=False)
    notes = {}
    if source == "published" and len(further := further_impostors(pairs, faces, seed)):
        pairs = pd.concat([pairs, further.assign(fold=pairs["fold"].iloc[0], drawn=True)], ignore_index=True)
        notes["impostor pairs drawn beyond the list, for all measures but accuracy"] = len(further)
    if source == "made" and len(pairs) < (possible := comb(int(faces["identity"].count()), 2)):
        notes[f"pairs in a seeded draw from all {possible:,}"] = len(pairs)
    drawn = pd.DataFrame(notes.items(), columns=["what", "count"])
    return replace(dataset, pairs=pairs, notes=pd.concat([dataset.notes, drawn]) if notes else dataset.notes)
