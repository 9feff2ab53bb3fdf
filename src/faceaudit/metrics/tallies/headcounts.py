"""Count the people on whom each model was audited."""

from collections.abc import Mapping

import pandas as pd

from faceaudit.metrics.findings import typed_table


def headcounts_table(models: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return the number of identities in each model's pairs or faces, which is null if none is known."""
    return typed_table(
        ((model, _people(frame) or None) for model, frame in models.items()), "headcounts", people="Int64"
    )


def _people(frame: pd.DataFrame) -> int:
    columns = frame.filter(["identity", "identity_a", "identity_b"])
    return len({person for name in columns for person in columns[name].dropna().unique()})
