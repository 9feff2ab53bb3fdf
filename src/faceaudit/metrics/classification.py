"""Audit a classifier from its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from faceaudit.errors import Fault, UserError
from faceaudit.metrics.curves import placements
from faceaudit.metrics.disparities import GroupErrors, accuracy_measures
from faceaudit.metrics.faults import classification_fault, judge_findings
from faceaudit.metrics.findings import (
    Finding,
    Findings,
    Key,
    face_shares,
    keyed_accuracies,
    keyed_by_group,
    keyed_by_metric,
    metrics_table,
    share_of_faces,
    with_caveat,
)
from faceaudit.metrics.frames import (
    ALL,
    Grouping,
    check_frame,
    check_models,
    column,
    encode,
    flags,
    groupings,
    numbers,
    refuse_rows,
)
from faceaudit.metrics.settings import DEFAULTS, Statistics
from faceaudit.metrics.uncertainty.comparisons import judged_tables
from faceaudit.metrics.uncertainty.resampling import People, Sample

_JUDGED = {"accuracy": "faces"}


def classification_metrics(
    predictions: pd.DataFrame, by: str | Sequence[str], statistics: Statistics = DEFAULTS
) -> pd.DataFrame:
    """Measure a classifier for each group, with 95% intervals from resampling the people.

    For each group, and pooled under the group `all`: `accuracy`, with a verdict on its error rate; `auc` (for more
    than two classes, the mean over those in the group of each against the rest); `failure_to_detect`; and
    `accuracy_with_failures`, where a failed face is an error. Across the groups, under `all`: `std`, `ser`, `gap`,
    `worst_error` and `disparity` (male minus female).

    The verdict is against the best group, and counts failed faces as errors. A model that is no better than chance gets
    none.

    Args:
        predictions: One row per face: `label`, `prediction` (null where the face failed), attributes, and optionally
            `p_<class>` for each class, `failed` and `identity`. A face without a label counts only towards
            `failure_to_detect`. Without identities the intervals assume independent faces.
        by: The attributes to report, such as `["gender", "gender+race"]`.
        statistics: The tolerance and the seed.

    Returns:
        The columns `by`, `group`, `metric`, `operating_point`, `value`, `low`, `high`, `errors`, `total`, `verdict`,
        `note`, `reference_group`, `ratio`, `ratio_low`, `ratio_high`, `differs` and `data_needed`.
        Rates are fractions. An undefined value is NaN, and its note says why.

    Raises:
        UserError: If a column is missing or holds something that it cannot, or a label is no class of the model.

    Example:
        >>> metrics = classification_metrics(predictions, ["gender", "gender+race"])
        >>> metrics.query("metric == 'accuracy' and verdict == 'exceeds'")
    """
    return metrics_table({"": _Predictions(predictions, statistics).measure(by, None)[0]}).drop(columns="model")


def audit_classification(
    models: Mapping[str, pd.DataFrame],
    by: str | Sequence[str],
    statistics: Statistics = DEFAULTS,
    *,
    references: Mapping[str, str] | None = None,
    faults: Mapping[str, Fault | None] | None = None,
) -> dict[str, pd.DataFrame]:
    """Measure several classifiers, and compare them on the same resamples.

    Args:
        models: Each model's predictions, as for `classification_metrics`. Models are paired through the names of the
            people, or through the order of the rows where there are no identities.
        references: For each model to compare, the model to compare it with. By default, the first for all.
        faults: What is already known to be broken in a model's set-up.

    Returns:
        `metrics`, as from `classification_metrics`, and `comparison`: `reference`, `by`, `group`, `metric`,
        `operating_point`, `difference` (the model minus its reference), `low`, `high`, `verdict`; `resamples`; and
        `setup`, with the `problem` and `cure` of each model whose set-up is broken. All begin with `model`.
    """
    check_models(models)
    if references is None:
        references = dict.fromkeys(models, next(iter(models)))
    for name in (*references, *references.values()):
        if name not in models:
            raise UserError(f"`references` names '{name}', but the models are {', '.join(map(str, models))}.")
    findings, broken = {}, dict(faults or {})
    for model, frame in models.items():
        findings[model], broken[model] = _Predictions(frame, statistics).measure(by, broken.get(model))
    return {"metrics": metrics_table(findings), **judged_tables(findings, broken, statistics, references)}


class _Predictions:
    """One model's checked predictions."""

    def __init__(self, frame: pd.DataFrame, statistics: Statistics) -> None:
        check_frame(frame, "predictions")
        (self._labels, predicted), classes = encode(column(frame, "label"), column(frame, "prediction"))
        self._failed = (predicted < 0) | (flags(frame, "failed") if "failed" in frame else False)
        self._wrong = self._failed | (self._labels != predicted)
        self._frame, self._statistics, self._people = frame, statistics, People(frame, statistics)
        self._predicted, self._classes = predicted, list(classes)
        self._check_spelling(self._classes, predicted)
        self._probabilities = self._class_probabilities(self._classes)

    def _check_spelling(self, classes: list[str], predicted: np.ndarray) -> None:
        """Refuse labels and predictions that name the classes differently, which would all count as errors."""
        spellings: dict[str, str] = {}
        for name in classes:
            if (other := spellings.setdefault(name.casefold(), name)) != name:
                raise UserError(f"The labels and predictions have both '{other}' and '{name}'; use one spelling.")
        labels, guesses = (np.unique(codes[codes >= 0]) for codes in (self._labels, predicted))
        if len(labels) > 1 and len(guesses) and not np.isin(guesses, labels).any():
            raise UserError(
                f"No prediction (such as '{classes[guesses[0]]}') is among the labels "
                f"(such as '{classes[labels[0]]}'); name the classes alike in both columns."
            )

    def _class_probabilities(self, classes: list[str]) -> dict[int, np.ndarray]:
        """Return each face's probability of each class that is a label, by class code; empty if the frame has none.

        Probabilities that are all 0 or 1 count as none, since they rank nothing.
        """
        frame, labels = self._frame, np.unique(self._labels[self._labels >= 0])
        known = [name for name in classes if f"p_{name}" in frame]
        if not known:
            return {}
        probabilities = {}
        for code in labels:
            name = f"p_{classes[code]}"
            if name not in frame:
                rule = f"there is no column '{name}', so add it or use one of {', '.join(known)}"
                refuse_rows(frame["label"], self._labels == code, rule)
            probabilities[int(code)] = numbers(frame, name).astype(np.float64)
            refuse_rows(frame[name], np.isnan(probabilities[code]) & ~self._failed, "only a failed face may lack it")
        return {} if all(np.isin(own[~self._failed], (0, 1)).all() for own in probabilities.values()) else probabilities

    def measure(self, by: str | Sequence[str], fault: Fault | None) -> tuple[Findings, Fault | None]:
        """Return the findings for the whole table and for each entry of `by`, and what is broken in the set-up."""
        findings: Findings = {}
        for grouping in groupings(self._frame, by):
            findings |= self._measure(grouping)
        scored, accuracy = (self._labels >= 0) & ~self._failed, findings[Key(ALL, ALL, "accuracy")]
        fault = fault or classification_fault(accuracy, self._labels[scored], self._predicted[scored], self._classes)
        findings = with_caveat(findings, self._people.caveat("faces"))
        return judge_findings(findings, _JUDGED, fault, self._statistics), fault

    def _measure(self, grouping: Grouping) -> Findings:
        errors, auc, with_failures = {}, {}, {}
        for group, rows in grouping.members(np.arange(len(self._frame))).items():
            labelled = rows[self._labels[rows] >= 0]
            scored = labelled[~self._failed[labelled]]
            if len(scored):
                sample = Sample(self._people, scored, group)
                errors[group], auc[group] = Finding.from_errors(sample, self._wrong[scored]), self._auc(sample, scored)
            else:
                errors[group] = Finding.empty("faces with both a label and a prediction")
                auc[group] = Finding(note=errors[group].note)
            with_failures[group] = (
                share_of_faces(self._people, labelled, group, self._wrong)
                if len(labelled) > len(scored)
                else errors[group]
            )
            if len(labelled) < len(rows):
                errors[group] = errors[group].with_note(
                    f"Faces without a label are left out ({len(rows) - len(labelled):,})."
                )

        by = grouping.by
        found = keyed_accuracies(by, "accuracy", errors)
        if by != ALL:
            found |= keyed_by_metric(by, accuracy_measures(GroupErrors(errors, self._statistics)))
        found |= keyed_by_group(by, "auc", auc) | face_shares(self._frame, self._failed, self._people, grouping)
        return found | keyed_accuracies(by, "accuracy_with_failures", with_failures)

    def _auc(self, sample: Sample, rows: np.ndarray) -> Finding:
        """Return the area under the ROC curve, resampled through each face's placement (DeLong et al., 1988)."""
        if not self._probabilities:
            return Finding(note="It needs each class's probability, in columns named p_<class>.")
        labels = self._labels[rows]
        counts = np.bincount(labels)
        present = np.flatnonzero(counts)
        if len(present) < 2:
            return Finding(note="All faces of this group have the same label.")
        areas, influence = [], np.zeros(len(rows))
        for code in present.tolist():
            probabilities = self._probabilities[code][rows]
            order = np.argsort(probabilities)
            positive, negative = order[labels[order] == code], order[labels[order] != code]
            above = placements(probabilities[positive], probabilities[negative])
            below = 1 - placements(probabilities[negative], probabilities[positive])
            areas.append(above.mean())
            influence[positive] += (above - areas[-1]) * len(rows) / len(positive)
            influence[negative] += (below - areas[-1]) * len(rows) / len(negative)
        mean = sample.mean(np.mean(areas) + influence / len(present))
        design, scarcity = mean.design, len(present) * counts[present].min() / len(rows)
        design = replace(
            design, rows=design.rows * scarcity, clusters=design.clusters * scarcity, least=design.least * scarcity / 2
        )
        return Finding.from_mean(replace(mean, value=np.mean(areas), design=design))
