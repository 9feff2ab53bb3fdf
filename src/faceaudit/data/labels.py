"""Match the classes and groups that a study names with a face table's labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from faceaudit.errors import UserError


def columns_of(by: Sequence[str]) -> list[str]:
    """Return the distinct columns in groupings such as `gender` and `gender+race`."""
    return list(dict.fromkeys(column for grouping in by for column in grouping.split("+")))


def class_numbers(faces: pd.DataFrame, target: str, classes: Sequence[str], source: str) -> np.ndarray:
    """Return each face's index in `classes`, whatever the letter case; -1 for a face without a label."""
    if target not in faces:
        known = ", ".join(column for column in faces if not column.startswith("_"))
        raise UserError(f"{source} has no column '{target}' to classify; it has {known}")
    labels = faces[target].astype("string")
    numbers = pd.Index([name.casefold() for name in classes]).get_indexer(labels.str.casefold())
    if (strange := (numbers < 0) & labels.notna().to_numpy()).any():
        first = faces[strange].iloc[0]
        raise UserError(
            f"{source}: {first['path']} has {target} '{first[target]}', which is not among the classes "
            f"({', '.join(classes)}). Add the class, or leave that cell empty to leave the face out."
        )
    return numbers


def people_to_train_on(
    faces: pd.DataFrame, by: str, leave_out: str | None, *, control: bool, seed: int, source: str
) -> np.ndarray:
    """Return which faces train a verifier: all; all but one group's; or as a control as many people from all groups."""
    known = faces["identity"].notna()
    if not known.any():
        raise UserError(f"{source} has no identities, so no verification model can train on it")
    if leave_out is None and not control:
        return known.to_numpy()
    if by not in faces:
        raise UserError(f"{source} has no column '{by}'; set verification.training.by")
    groups = faces[by].dropna().unique()
    if control:
        people = faces[known].drop_duplicates("identity")
        kept = people.groupby(by).sample(frac=1 - 1 / len(groups), random_state=seed)
        return faces["identity"].isin(kept["identity"]).to_numpy()
    absent = faces[by].str.casefold() == str(leave_out).casefold()
    if not absent.any():
        raise UserError(f"{source} has no {by} '{leave_out}' to leave out; it has {', '.join(sorted(groups))}")
    return (known & ~absent).to_numpy()
