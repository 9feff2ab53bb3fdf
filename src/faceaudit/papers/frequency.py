"""Table 1 of "Frequency Matters"."""

from collections.abc import Collection, Mapping

import pandas as pd

from faceaudit.papers.beside import Row, beside, unlike_sentence
from faceaudit.papers.published import FREQUENCY_COLUMNS, FREQUENCY_TABLE_1
from faceaudit.report.grid import over_seeds

_GROUPS, _ACROSS = FREQUENCY_COLUMNS[:4], {"accuracy": "Mean", "std": "STD", "ser": "SER"}


def table_1(
    metrics: pd.DataFrame, by: str, reseeded: Collection[str], unlike: Mapping[str, str]
) -> tuple[pd.DataFrame, str]:
    """Return each model's accuracy per group in percent, with Mean, STD and SER, beside the paper's; and the title.

    Args:
        reseeded: The models that count as further seeds of the baseline.
        unlike: Why a model's results cannot be set against the paper's.
    """
    own = metrics[(metrics["by"] == by) & metrics["metric"].isin(_ACROSS)]
    own = own.assign(
        model=own["model"].mask(own["model"].isin(reseeded), "baseline"),
        column=own["group"].where(own["group"] != "all", own["metric"].map(_ACROSS)),
    )
    ours = over_seeds(own, ["model", "column"]).reset_index("model")
    limits, ratio = ["value", "low", "high"], ours.index == "SER"
    ours.loc[~ratio, limits] = 100 * ours.loc[~ratio, limits].clip(0, 1)
    ours.loc[ratio, limits] = ours.loc[ratio, limits].clip(lower=1)
    groups = sorted(set(ours.index) - set(_ACROSS.values()))
    shared = [model for model in FREQUENCY_TABLE_1 if (ours["model"] == model).any()]
    other = [] if groups == list(_GROUPS) else ["other groups"]
    reasons = {model: why for model in shared if (why := ", ".join(filter(None, [*other, unlike.get(model)])))}

    rows: list[Row] = []
    for model in dict.fromkeys([*ours["model"], *FREQUENCY_TABLE_1]):
        theirs = dict(zip(FREQUENCY_COLUMNS, FREQUENCY_TABLE_1.get(model, ()), strict=False))
        rows += beside({"Model": model}, ours[ours["model"] == model], theirs, () if model in reasons else theirs)

    title = "Table 1. Verification accuracy in percent, and its spread over the groups: published on RFW"
    if len(own):
        title += f", ours on {own['dataset'].iloc[0]}. Intervals cover the test faces"
        if reseeded and "baseline" in shared:
            title += f"; the baseline's also its {len(reseeded) + 1} seeds, whose means it shows"
    else:
        title += "; this run has no verifier"
    columns = dict.fromkeys(["Model", "Source", *groups, *FREQUENCY_COLUMNS])
    return pd.DataFrame(rows, columns=list(columns)), f"{title}.{unlike_sentence(reasons)}"
