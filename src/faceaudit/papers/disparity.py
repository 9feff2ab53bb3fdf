"""The tables of "Exploring Disparity-Accuracy Trade-offs", each with the published values beside this run's."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from faceaudit.papers import published
from faceaudit.report.grid import mean_shifts, summarise, with_architecture

_FINE_TUNED, _VANILLA = "fairface", "fairface_vanilla"
Row = dict[str, Any]


class Tables:
    """The tables of one grid. `own` is the training set, which the paper keeps to its appendix."""

    def __init__(
        self,
        metrics: pd.DataFrame,
        shifts: pd.DataFrame,
        groups: pd.DataFrame,
        recipes: pd.DataFrame,
        by: str,
        own: str,
    ) -> None:
        summary = summarise(metrics, by)
        summary = summary.assign(accuracy=100 * summary["accuracy"], disparity=100 * summary["disparity"].abs())
        others = summary[summary["dataset"] != own]
        self.summary = others if len(others) else summary
        self.shifts = mean_shifts(shifts)
        self.groups = groups[groups["by"] == by]
        self.recipes = with_architecture(recipes)

    def named(self, name: str) -> tuple[pd.DataFrame, str]:
        """Return `best_loss` or `disparity_table_N`, and its title."""
        if name == "best_loss":
            return pd.DataFrame(self._best_loss()), (
                "The loss that is best on validation data, beside the one that is best on each test set. "
                "Picking on test data flatters a model. Accuracies in percent."
            )
        number = int(name.rpartition("_")[2])
        if number >= 5:
            architecture = list(published.DISPARITY_TABLE_4)[number - 5]
            return self._shifts(architecture), f"Table {number}. Mean embedding shift from CE, for {architecture}."
        rows, title = [
            (self._sizes, "Faces in each data set."),
            (self._debiased, "The FairFace ResNet-34, fine-tuned with its best loss and as published, in percent."),
            (self._extremes, "Mean embedding shift from CE, where accuracy is highest and where disparity is lowest."),
            (self._schedules, "Training settings."),
        ][number - 1]
        return pd.DataFrame(rows()).convert_dtypes(convert_integer=number in (1, 4)), f"Table {number}. {title}"

    def _sizes(self) -> Iterator[Row]:
        for dataset, rows in self.groups.groupby("dataset", sort=False):
            counts = dict(zip(rows["group"].str.capitalize(), rows["faces"], strict=True))
            male, female = published.DISPARITY_TABLE_1.get(dataset, (None, None))
            total = {"Total": rows["faces"].sum(), "Female, published": female, "Male, published": male}
            yield {"Data set": dataset, **counts, **total}

    def _debiased(self) -> Iterator[Row]:
        columns = ("Accuracy", "Best loss", "Vanilla accuracy", "Disparity", "Fairest loss", "Vanilla disparity")
        for dataset, rows in self.summary[self.summary["dataset"] != "fairface"].groupby("dataset", sort=False):
            tuned, vanilla = rows[rows["architecture"] == _FINE_TUNED], rows[rows["architecture"] == _VANILLA]
            if len(tuned):
                best, fairest = tuned.sort_values("accuracy").iloc[-1], tuned.sort_values("disparity").iloc[0]
                ours = (best["accuracy"], best["loss"], vanilla["accuracy"].mean())
                ours += (fairest["disparity"], fairest["loss"], vanilla["disparity"].mean())  # type: ignore[assignment]
                yield {"Data set": dataset, "Source": "this run", **dict(zip(columns, ours, strict=True))}
            if theirs := published.DISPARITY_TABLE_2.get(dataset):
                yield {"Data set": dataset, "Source": "published", **dict(zip(columns, theirs, strict=True))}

    def _extremes(self) -> Iterator[Row]:
        shifts = self.shifts.set_index(["architecture", "loss", "dataset", "group"])["shift"]
        shifted = self.summary.merge(self.shifts[["architecture", "loss", "dataset"]].drop_duplicates())
        columns = ("Loss", "Data set", "Male shift", "Female shift")
        for architecture, rows in shifted.groupby("architecture", sort=False):
            picks = rows.sort_values("accuracy").iloc[-1], rows.sort_values("disparity").iloc[0]
            for number, (at, pick) in enumerate(zip(("highest accuracy", "lowest disparity"), picks, strict=True)):
                key = (architecture, pick["loss"], pick["dataset"])
                sources = {"this run": (*key[1:], shifts.get((*key, "male")), shifts.get((*key, "female")))}
                if architecture in published.DISPARITY_TABLE_3:
                    sources["published"] = published.DISPARITY_TABLE_3[architecture][number]
                for source, values in sources.items():
                    yield {
                        "Architecture": architecture,
                        "At": at,
                        "Source": source,
                        **dict(zip(columns, values, strict=True)),
                    }

    def _schedules(self) -> Iterator[Row]:
        for architecture, rows in self.recipes.groupby("architecture", sort=False):
            rate, optimizer, epochs = published.DISPARITY_TABLE_4.get(architecture, (None, None, None))
            yield {
                "Architecture": architecture,
                "Learning rate": ", ".join(f"{value:.2g}" for value in rows["learning_rate"].unique()),
                "Optimiser": rows["optimizer"].iloc[0],
                "Epochs": rows["epochs"].iloc[0],
                "Rate, published": rate and f"{rate:.2g}",
                "Optimiser, published": optimizer,
                "Epochs, published": epochs,
            }

    def _shifts(self, architecture: str) -> pd.DataFrame:
        keys = ["loss", "dataset"]
        ours = self.shifts[self.shifts["architecture"] == architecture]
        theirs = pd.read_csv(published.DISPARITY_SHIFTS).query("architecture == @architecture").set_index(keys)
        table = ours[keys].drop_duplicates()
        for suffix, values in (
            ("", ours.pivot(index=keys, columns="group", values="shift")),
            (", published", theirs),
            (", aligned", ours.pivot(index=keys, columns="group", values="aligned_shift")),
        ):
            values = values.reindex(columns=["male", "female"]).rename(columns=str.capitalize).add_suffix(suffix)
            table = table.join(values, on=keys)
        return table.rename(columns={"loss": "Loss", "dataset": "Data set"})

    def _best_loss(self) -> Iterator[Row]:
        validation = self.recipes.groupby(["architecture", "loss"], sort=False)["validation_accuracy"].mean()
        trained = self.summary[self.summary["loss"] != ""]
        for (architecture, dataset), rows in trained.groupby(["architecture", "dataset"], sort=False):
            accuracy = rows.set_index("loss")["accuracy"]
            fair, flattering = validation[architecture].idxmax(), accuracy.idxmax()
            yield {
                "Architecture": architecture,
                "Data set": dataset,
                "Best on validation": fair,
                "Its test accuracy": accuracy[fair],
                "Best on test": flattering,
                "Best test accuracy": accuracy[flattering],
            }
