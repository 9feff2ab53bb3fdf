"""Score a model on a sample of faces, and test whether one result is clearly better than another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceaudit.models.outputs import log_probabilities, similarities, years

_PEOPLE, _IMAGES, _LABELLED_FACES = 30, 3, 300
_FACES_PER_CLASS_TO_REORDER = 10
# A clearly better result has at most this share of the errors, and leads by so many standard errors.
_ERRORS_LEFT, _LEAD = 0.6, 3


@dataclass(frozen=True)
class Result:
    """A model's scores on a sample.

    Attributes:
        quality: Higher is better. It separates results that have the same error rate.
        per_person: A score for each person, for the paired comparison of two results.
        order: For a classifier, the class that each output was taken for.
    """

    quality: float
    error: float
    per_person: np.ndarray
    order: tuple[int, ...] = ()

    def clearly_beats(self, other: "Result") -> bool:
        gains = self.per_person - other.per_person
        lead = len(gains) > 2 and gains.mean() > _LEAD * gains.std(ddof=1) / np.sqrt(len(gains))
        return bool(lead and self.has_far_fewer_errors(other))

    def has_far_fewer_errors(self, other: "Result") -> bool:
        return self.error < _ERRORS_LEFT * other.error


class PairJudge:
    """A scorer of embeddings, by the separation of genuine and impostor scores (d') and the equal error rate.

    Attributes:
        rows: The sample: a few faces of each of some people. It is empty if there are too few such people.
        few: How many of its first faces serve for screening set-ups.
        poor, very_poor: The error rates above which a set-up is suspect, and very suspect.
    """

    few, poor, very_poor = 24, 0.03, 0.15
    measure, headings = "equal error rate", ("Separation", "EER")

    def __init__(self, people: np.ndarray) -> None:
        """Draw the sample, given each face's identity, or -1 for a face that is not to be used."""
        faces = pd.Series(people).sample(frac=1, random_state=0).loc[lambda codes: codes >= 0]
        chosen = faces[faces.duplicated()].unique()[:_PEOPLE]
        faces = faces[faces.isin(chosen if len(chosen) > 1 else [])].groupby(faces).head(_IMAGES)
        faces = pd.Series(pd.factorize(faces)[0], faces.index).sort_values(kind="stable")
        self.rows, self._people = faces.index.to_numpy(), faces.to_numpy()

    def __call__(self, outputs: np.ndarray, *, reorder: bool) -> Result:
        a, b = np.triu_indices(len(outputs), 1)
        scores, genuine = similarities(outputs, a, b).astype(np.float64), self._people[a] == self._people[b]
        same, other = scores[genuine], scores[~genuine]
        margins = (same - other.mean()) / np.sqrt((same.var() + other.var()) / 2 + 1e-12)
        per_person = pd.Series(margins).groupby(self._people[a][genuine]).mean().to_numpy()
        return Result(float(margins.mean()), equal_error_rate(same, other), per_person)


class ClassJudge:
    """A scorer of classifiers, by the true class's geometric mean probability and the error rate, classes balanced."""

    few, poor, very_poor = 64, 0.2, 0.35
    measure, headings = "error rate", ("True class", "Errors")

    def __init__(self, labels: np.ndarray, people: np.ndarray) -> None:
        """Draw the sample, given each face's class (-1 to leave the face out) and identity (-1 if unknown)."""
        faces = pd.Series(labels).sample(frac=1, random_state=0).loc[lambda codes: codes >= 0]
        self.rows = faces.groupby(faces).cumcount().sort_values(kind="stable").index[:_LABELLED_FACES].to_numpy()
        self._labels = labels[self.rows]
        self._people = pd.factorize(np.where(people[self.rows] < 0, -1 - self.rows, people[self.rows]))[0]

    @classmethod
    def is_poor(cls, errors: np.ndarray) -> bool:
        """Return whether the classes' error rates suggest a wrong set-up, which often harms a single class."""
        return bool(errors.max() > cls.poor or errors.max() > max(cls.poor / 2, 2 * errors.min()))

    def __call__(self, outputs: np.ndarray, *, reorder: bool) -> Result:
        from scipy.optimize import linear_sum_assignment

        probabilities, labels = np.exp(log_probabilities(outputs)), self._labels[: len(outputs)]
        classes, guesses, sizes = outputs.shape[1], outputs.argmax(axis=1), np.bincount(labels)
        weights, order = len(labels) / np.count_nonzero(sizes) / sizes[labels], np.arange(classes)
        if reorder and len(labels) >= _FACES_PER_CLASS_TO_REORDER * classes and np.count_nonzero(sizes) > 1:
            confusion = np.bincount(guesses * classes + labels, weights, classes**2).reshape(classes, classes)
            order = linear_sum_assignment(confusion + 1e-6 * np.eye(classes), maximize=True)[1]
        right = weights * (order[guesses] == labels)
        per_person = np.bincount(self._people[: len(labels)], right)
        true = probabilities[np.arange(len(labels)), np.argsort(order)[labels]]
        quality = np.exp(np.mean(weights * np.log(true.clip(min=0.01))))  # A plain mean would reward overconfidence.
        return Result(float(quality), float(1 - right.mean()), per_person, tuple(order.tolist()))


class AgeJudge:
    """A scorer of age estimators, by the inverse of their mean error and the share of errors over ten years."""

    few, poor, very_poor = 64, 0.15, 0.5
    measure, headings = "share of errors over ten years", ("1/(1+MAE)", "Over 10")

    def __init__(self, ages: np.ndarray, people: np.ndarray) -> None:
        """Draw the sample, given each face's age (NaN to leave the face out) and identity (-1 if unknown)."""
        self.rows = pd.Series(ages).sample(frac=1, random_state=0).dropna().index[:_LABELLED_FACES].to_numpy()
        self.ages = ages[self.rows]
        self._people = pd.factorize(np.where(people[self.rows] < 0, -1 - self.rows, people[self.rows]))[0]

    @staticmethod
    def error(errors: np.ndarray) -> float:
        """Return the share of some errors in years that are gross."""
        return float((np.abs(errors) > 10).mean())

    def __call__(self, outputs: np.ndarray, *, reorder: bool) -> Result:
        errors = np.abs(years(outputs) - self.ages[: len(outputs)])
        per_person = -np.bincount(self._people[: len(errors)], errors)
        return Result(float(1 / (1 + errors.mean())), self.error(errors), per_person)


Judge = PairJudge | ClassJudge | AgeJudge


def equal_error_rate(genuine: np.ndarray, impostor: np.ndarray) -> float:
    """Return the minimum over thresholds of the larger of FMR and FNMR, capped at the chance level of 0.5."""
    genuine, impostor = np.sort(genuine), np.sort(impostor)
    rejected, refused = (np.searchsorted(scores, genuine) / len(scores) for scores in (genuine, impostor))
    return float(np.maximum(rejected, 1 - refused).min(initial=0.5))
