"""Hand stored results to an audit as the frames of `faceaudit.metrics`. No other module knows where they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit import storage
from faceaudit.audits.run import Run
from faceaudit.data.bands import Edges, as_numbers, cut_into_bands
from faceaudit.data.copies import Copies, find_copies, note_copies, pairs_to_leave_out
from faceaudit.data.dataset import Notes
from faceaudit.data.digests import digest_of_faces, digest_of_pairs
from faceaudit.data.labels import class_numbers, columns_of
from faceaudit.data.pairing import deal_for_search
from faceaudit.data.scores import read_scores
from faceaudit.errors import Fault
from faceaudit.metrics.settings import Statistics


@dataclass
class Results:
    """What the models of one task gave on one data set.

    Attributes:
        files: The stored tables, by kind. Those of models have one file for each network.
        runs_and_twins: The runs, and those that were trained only to measure the shift between seeds.
        distance: Whether the scores, and a given threshold, are negated distances.
        edges: Where to cut columns of numbers into bands.
        numeric: The columns that the audit reads as numbers.
        notes: What has been left out of the frames, and why.
        threads: How many the audit may use.
    """

    by: Sequence[str]
    statistics: Statistics
    runs_and_twins: Sequence[Run]
    files: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    target: str | None = None
    classes: Sequence[str] = ()
    distance: bool = False
    edges: Edges | None = None
    numeric: Sequence[str] = ()
    notes: Notes = field(default_factory=Notes)
    threads: int = 1

    @property
    def runs(self) -> list[Run]:
        """The models to audit."""
        return [run for run in self.runs_and_twins if not run.twin]

    @property
    def independent(self) -> bool:
        """Whether some identity is unknown, so that the intervals take faces or pairs for independent."""
        return _lacks_identities(self._pairs if self.files["pairs"] else self._attributes[self._audited])

    def first_loss(self, run: Run) -> Run:
        """Return the run of the same network and seed under the first loss."""
        return next(other for other in self.runs_and_twins if (other.network, other.seed) == (run.network, run.seed))

    def faces(self, run: Run) -> pd.DataFrame | None:
        """Return the faces frame, indexed by row of the face table. A file of scores has none."""
        crops = self.read("crops", run)
        several = {"several_faces": crops["faces"] > 1} if crops["faces"].notna().any() else {}
        return self._attributes.assign(failed=crops["status"] != "ok", **several)[self._audited]

    def pairs(self, run: Run) -> pd.DataFrame:
        """Return a verifier's pairs frame."""
        return self._pairs.assign(**self.read("outputs", run))

    def predictions(self, run: Run) -> pd.DataFrame:
        """Return a classifier's faces frame, with `label`, `prediction` and each class's probability as `p_CLASS`."""
        rows, classes, faces = self._predicted(run), np.array(self.classes, dtype=object), self.faces(run)
        assert faces is not None
        chances = storage.matrix(rows["probabilities"])
        predicted = pd.DataFrame(chances, index=rows["face"].to_numpy(), columns=[f"p_{name}" for name in classes])
        faces = faces.assign(label=classes[self._labels[faces.index]])
        faces = faces.join(predicted.assign(prediction=classes[chances.argmax(axis=1)]))
        return faces.assign(failed=faces["prediction"].isna()).reset_index(drop=True)

    def shifts(self, run: Run) -> pd.DataFrame:
        """Return each face's `shift` and `aligned_shift` from the run's reference, its `identity` and `group`."""
        rows = self._predicted(run).dropna(subset="shift")
        rows = rows[self._audited[rows["face"]]]
        groups = np.array(self.classes, dtype=object)[self._labels[rows["face"]]]
        people = self._table["identity"].to_numpy(object)[rows["face"]]
        return rows[["shift", "aligned_shift"]].astype(float).assign(group=groups, identity=people)

    def estimates(self, run: Run, target: str) -> pd.DataFrame:
        """Return an age estimator's faces frame, with `true_age` and `estimate`, for the faces whose age is known."""
        faces, ages = self.faces(run), self.numbers(target)
        assert faces is not None
        faces = faces.assign(true_age=ages[faces.index]).join(self.read("outputs", run).set_index("face"))
        if run == self.runs[0]:
            self.notes.add(f"faces without a true {target}, left out", self._table["path"][np.isnan(ages)])
        return faces.dropna(subset="true_age")

    def searched(self, run: Run) -> pd.DataFrame:
        """Return the faces frame of a search, with `enrolled`. The other faces in it are the probes."""
        faces, roles = self.faces(run), self._roles
        assert faces is not None
        return faces.loc[roles.index].assign(enrolled=roles)

    def numbers(self, column: str) -> np.ndarray:
        """Return a column of the face table as numbers, NaN where it is empty."""
        return as_numbers(self._table, column, self.files["faces"][0].stem)

    def embeddings(self, run: Run, rows: pd.Index | None = None) -> np.ndarray:
        """Return a verifier's embedding of each face, or of some `rows` of the face table; NaN where it has none."""
        file = self.files["embeddings"][run.network]
        places = pd.Index(storage.read(file, ["face"])["face"]).get_indexer(self._table.index if rows is None else rows)
        vectors = storage.read_matrix(file, "embedding")[places]
        vectors[places < 0] = np.nan
        return vectors

    def statistics_of(self, run: Run) -> Statistics:
        """Return the statistical settings, with a verifier's own threshold if it has one."""
        own = {} if run.threshold is None else {"threshold": run.threshold}
        return self.statistics.model_copy(update=own)

    def importances(self) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
        """Return each explained run's pairs or faces, and their band importances, by the run's key.

        All runs get the same cases, so that they share resamples. Those that a run has no value for are NaN.
        """
        cases = self._pairs if self.files["pairs"] else self._attributes
        counted = cases["for_accuracy"].to_numpy() if self.files["pairs"] else self._copies.counted
        found, explained = {}, np.zeros(len(cases), dtype=bool)
        for network, file in enumerate(self.files["importance"]):
            for model, rows in storage.read(file).groupby("model", sort=False):
                run = next(run for run in self.runs if (run.network, run.model) == (network, model))
                numbers, values = rows["case"].to_numpy(), storage.matrix(rows["importance"])
                found[run.key] = (
                    (numbers, values) if (kept := counted[numbers]).all() else (numbers[kept], values[kept])
                )
                explained[found[run.key][0]] = True
        cases, place, results = cases[explained].reset_index(drop=True), explained.cumsum() - 1, {}
        for key, (numbers, values) in found.items():
            results[key] = cases, values
            if len(numbers) < len(cases):
                results[key] = cases, np.full((len(cases), values.shape[1]), np.nan, dtype=np.float32)
                results[key][1][place[numbers]] = values
        return results

    def cases(self, run: Run) -> str:
        """Return a digest of the pairs or faces, their labels and their resamples, which comparable audits share."""
        return f"{self._cases(run)}-{self.statistics.seed}-{self.statistics.resamples}"

    def _cases(self, run: Run) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        labels = self._table.filter([self.target, "_gallery", *self.numeric])
        faces = self._attributes.assign(
            **labels, path=self._table["path"].str.replace(r".*/|^row \d+$", "", regex=True)
        )
        pairs = storage.read(self.files["pairs"][0]) if self.files["pairs"] else None
        return digest_of_faces(faces, pairs)

    def fault(self, run: Run) -> Fault | None:
        """Return what the job that ran a model found to be broken in its set-up."""
        fault = self.files and storage.read_provenance(self.files["outputs"][run.network]).get("fault")
        return Fault(*fault) if fault else None

    def read(self, kind: str, run: Run) -> pd.DataFrame:
        """Return the table that a model has of its crops, or of something that the audit needs."""
        return storage.read(self.files[kind][run.network])

    def _predicted(self, run: Run) -> pd.DataFrame:
        rows = self.read("outputs", run)
        return rows if run.seed is None else rows[(rows["model"] == run.model) & (rows["seed"] == run.seed)]

    @cached_property
    def _table(self) -> pd.DataFrame:
        return storage.read(self.files["faces"][0])

    @cached_property
    def _attributes(self) -> pd.DataFrame:
        known = ["identity"] if self._table["identity"].notna().any() else []
        faces = self._table[list(dict.fromkeys([*columns_of(self.by), *known]))].astype("category")
        return cut_into_bands(faces, self.by, self.edges, self.files["faces"][0].stem, self.notes, self.target)

    @cached_property
    def _labels(self) -> np.ndarray:
        return class_numbers(self._table, self.target or "", self.classes, self.files["faces"][0].stem)

    @cached_property
    def _copies(self) -> Copies:
        photos = storage.read(self.files["crops"][0])["photo"].fillna(-1).to_numpy(np.int64)
        copies = find_copies(self._table, photos, columns_of([*self.by, *filter(None, [self.target])]))
        note_copies(self.notes, self._table, photos, copies)
        return copies

    @cached_property
    def _audited(self) -> np.ndarray:
        """Which faces count: a photo once, and for classifiers only if it has a label and was not trained on."""
        audited = self._copies.counted & (self._labels >= 0 if self.target else True)
        for split in self.files["split"]:
            audited = audited & (storage.read(split)["split"] == "test").to_numpy()
        return audited

    @cached_property
    def _roles(self) -> pd.Series:
        """Whether each face that takes part in a search is enrolled, by its row."""
        faces = self._table[self._audited]
        if "_gallery" in faces:
            enrolled, used = faces["_gallery"].to_numpy(), faces["identity"].notna().to_numpy()
        else:
            enrolled, probes = deal_for_search(faces, self.statistics.seed)
            used = enrolled | probes
        self.notes.add("faces without an identity or of people with very many, not searched for", faces["path"][~used])
        return pd.Series(enrolled, faces.index)[used]

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        """The pairs without scores. A data set's own list is its protocol, so accuracy keeps to it with its repeats."""
        pairs, faces, paths = (
            storage.read(self.files["pairs"][0]),
            self._attributes,
            self._table["path"].to_numpy(object),
        )
        published = storage.read_provenance(self.files["pairs"][0]).get("pairs") == "published"
        sound = np.ones(len(pairs), bool)
        for reason, unsound in pairs_to_leave_out(pairs, self._table, self._copies).items():
            sound &= ~unsound
            a, b = (paths[pairs[side].to_numpy()[unsound]] for side in "ab")
            self.notes.add(f"{reason}, left out{' of all but accuracy' * published}", a + " with " + b)
        sides = {f"{name}_{side}": faces[name].array.take(pairs[side].to_numpy()) for name in faces for side in "ab"}
        listed = ~pairs["drawn"].astype(bool) if published else sound
        return pairs[["a", "b", "genuine", "fold"]].assign(**sides, for_rates=sound, for_accuracy=listed)


class ScoreResults(Results):
    """What a file of scores holds: the pairs of each of its models."""

    def __init__(
        self,
        path: Path,
        by: Sequence[str],
        statistics: Statistics,
        *,
        distance: bool,
        people: Path | None = None,
        failed: float | None = None,
        edges: Edges | None = None,
    ) -> None:
        if distance and statistics.threshold is not None:
            statistics = statistics.model_copy(update={"threshold": -statistics.threshold})
        super().__init__(by, statistics, (), distance=distance)
        pairs = read_scores(path, distance=distance, by=by, notes=self.notes, people=people, failed=failed, edges=edges)
        models = pairs.groupby("model", observed=True, sort=False) if "model" in pairs else [("scores", pairs)]
        self._models = {Run(model=model): rows for model, rows in models}
        self.runs_and_twins = list(self._models)

    @property
    def independent(self) -> bool:
        return any(map(_lacks_identities, self._models.values()))

    def faces(self, run: Run) -> None:
        return None

    def pairs(self, run: Run) -> pd.DataFrame:
        return self._models[run]

    def _cases(self, run: Run) -> str:
        return digest_of_pairs(self._models[run], columns_of(self.by))


def _lacks_identities(frame: pd.DataFrame) -> bool:
    identities = frame.filter(["identity", "identity_a", "identity_b"])
    return identities.empty or bool(identities.isna().any(axis=None))
