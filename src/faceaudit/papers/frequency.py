"""Table 1 of "Frequency Matters"."""

import pandas as pd

from faceaudit.papers.published import FREQUENCY_COLUMNS, FREQUENCY_TABLE_1


def table_1(metrics: pd.DataFrame, by: str) -> pd.DataFrame:
    """Each model's accuracy per group in percent, with Mean, STD and SER; under it, the paper's row."""
    rows = []
    for model, own in metrics[metrics["by"] == by].groupby("model", sort=False):
        values = own.set_index(["metric", "group"])["value"].sort_index()
        accuracy = 100 * values["accuracy"]
        summary = {"Mean": accuracy["all"], "STD": 100 * values["std", "all"], "SER": values["ser", "all"]}
        rows.append({"Model": model, "Source": "this run", **accuracy.drop("all"), **summary})
        if model in FREQUENCY_TABLE_1 and own["dataset"].iloc[0] == "rfw":
            published = dict(zip(FREQUENCY_COLUMNS, FREQUENCY_TABLE_1[model], strict=True))
            rows.append({"Model": model, "Source": "published", **published})
    return pd.DataFrame(rows)
