"""Detect results that show a broken set-up, on which a verdict about the groups would mean nothing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from faceaudit.errors import Fault
from faceaudit.metrics.findings import Finding, Findings, Key, typed_table
from faceaudit.metrics.frames import ALL
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.verdicts import with_verdicts

# Skill is 0 for a guess and 1 without errors. Below the first limit a model is of no use, and below the second it
# must be significantly better than a guess.
_USELESS, _DOUBTFUL = 0.1, 0.2
_NEARLY_ALL = 0.8  # Above it, even a rate of 100% would be within a tolerance of 25%.
_CHECK_MODEL = "Check that the weights are the trained ones, and that the labels belong to these images."


def verification_fault(findings: Findings, point: str, statistics: Statistics) -> Fault | None:
    """Return what is wrong with a verifier that is no better than chance, or accepts or rejects nearly everything."""

    def found(metric: str, key: Key = Key(ALL, ALL, "")) -> Finding:  # noqa: B008
        return findings[key._replace(metric=metric, operating_point=point)]

    if any(
        found("fmr", key).high + found("fnmr_with_failures", key).high < 0.5 for key in findings if key.metric == "fmr"
    ):
        return None  # It works for some group, so failing the others is a result.
    auc, fmr, fnmr = findings[Key(ALL, ALL, "auc")], found("fmr").value, found("fnmr").value
    if auc.high < 0.5:
        return Fault(
            f"Impostor pairs outscore genuine ones (AUC {auc.value:.2f}).",
            "If the scores are distances, pass --distance. Otherwise check which pairs are marked genuine.",
        )
    if is_chance(2 * auc.value - 1, significant=auc.low > 0.5):
        return Fault(f"The scores tell people apart no better than chance (AUC {auc.value:.2f}).", _CHECK_MODEL)
    if fmr + fnmr > _NEARLY_ALL:
        return Fault(
            f"At its threshold the model accepts {fmr:.0%} of the impostor pairs and rejects {fnmr:.0%} of the "
            "genuine ones.",
            f"Raise --fmr. {_CHECK_MODEL}"
            if statistics.threshold is None
            else "Leave out --threshold to fit one, or give it in the scores' units (cosines run from -1 to 1).",
        )
    if found("fnmr_with_failures").value > _NEARLY_ALL:
        return Fault(
            "Nearly all genuine pairs failed, so the model rejects nearly everybody.",
            "See work/failures.csv. If the images are finished crops, use --aligned.",
        )
    return None


def classification_fault(
    accuracy: Finding, labels: np.ndarray, predicted: np.ndarray, classes: list[str]
) -> Fault | None:
    """Return what is wrong with a classifier that is no better than chance, given the codes of its scored faces."""
    if len(np.unique(labels)) < 2:
        return None
    true, guessed = (np.bincount(codes, minlength=len(classes)) / len(codes) for codes in (labels, predicted))
    chance = float(true @ guessed)
    if not is_chance((accuracy.value - chance) / (1 - chance), significant=accuracy.low > chance):  # Cohen's kappa
        return None
    if guessed.max() > 1 - _USELESS:
        problem = f"The model calls {guessed.max():.0%} of the faces '{classes[guessed.argmax()]}'."
        return Fault(problem, f"Check its scaling with `faceaudit check-model`. {_CHECK_MODEL}")
    problem = f"The model is right for {accuracy.value:.0%} of the faces, where chance gives {chance:.0%}."
    return Fault(problem, "Check the order of the classes." if accuracy.high < chance else _CHECK_MODEL)


def is_chance(skill: float, *, significant: bool) -> bool:
    """Return whether a model is no better than a guess, given a skill from 0 for that to 1 without errors."""
    return skill < (_USELESS if significant else _DOUBTFUL)


def judge_findings(
    findings: Findings, judged: Mapping[str, str], fault: Fault | None, statistics: Statistics
) -> Findings:
    """Return the findings with verdicts; or, if the set-up is broken and `audit_anyway` is off, with a note instead."""
    if not fault or statistics.audit_anyway:
        return with_verdicts(findings, judged, statistics.tolerance)
    note = "No verdict is given. The set-up is broken."
    return {key: finding.with_note(note) if key.metric in judged else finding for key, finding in findings.items()}


def setup_table(faults: Mapping[str, Fault | None], statistics: Statistics) -> pd.DataFrame:
    """Return one row for each model whose set-up is broken."""
    rows = [(str(model), *fault, statistics.audit_anyway) for model, fault in faults.items() if fault]
    return typed_table(rows, "setup")
