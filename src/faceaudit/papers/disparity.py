"""Make the tables of "Exploring Disparity-Accuracy Trade-offs", with the published values beside this run's."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from faceaudit.papers import published
from faceaudit.papers.beside import Row, beside, unlike_sentence
from faceaudit.papers.published import FINE_TUNED, VANILLA
from faceaudit.report.grid import mean_shifts, over_seeds, summarise, with_architecture

_TABLE_2 = ("Accuracy", "Best loss", "Vanilla accuracy", "Disparity", "Fairest loss", "Vanilla disparity")
_TABLE_3 = ("Loss", "Data set", "Male shift", "Female shift", "Male ±", "Female ±")
_SHIFTS = (
    " ± gives a 95% interval, over the faces and any seeds. Separately trained embeddings have unrelated axes and"
    " scales, so shifts cannot be compared with the paper's and no difference is given."
)


class Tables:
    """The tables of one grid.

    Args:
        own: The training set, which the paper keeps to its appendix.
        unlike_models, unlike_data: Why a classifier or a data set is not the paper's of that name.
    """

    def __init__(
        self,
        metrics: pd.DataFrame,
        shifts: pd.DataFrame,
        groups: pd.DataFrame,
        recipes: pd.DataFrame,
        by: str,
        own: str,
        unlike_models: Mapping[str, str] | None = None,
        unlike_data: Mapping[str, str] | None = None,
    ) -> None:
        summary = summarise(metrics, by)
        overall = metrics[(metrics["by"] == "all") & (metrics["metric"] == "accuracy")]
        accuracy = over_seeds(overall, ["model", "dataset"]).clip(0, 1)
        low, high = summary["low"], summary["high"]
        summary = summary.assign(
            accuracy=100 * summary["accuracy"],
            disparity=100 * summary["disparity"].abs(),
            disparity_low=100 * low.clip(lower=-high).clip(lower=0),
            disparity_high=100 * high.clip(lower=-low),
        ).join(100 * accuracy.add_prefix("accuracy_"), on=["model", "dataset"])
        others = summary[summary["dataset"] != own]
        self.summary = others if len(others) else summary
        self.shifts = mean_shifts(shifts)
        self.groups = groups[groups["by"] == by]
        self.recipes = with_architecture(recipes)
        self.own, self.unlike_models, self.unlike_data = own, unlike_models or {}, unlike_data or {}

    def named(self, name: str) -> tuple[pd.DataFrame, str]:
        """Return `best_loss` or `disparity_table_N`, and its title."""
        if name == "best_loss":
            return pd.DataFrame(self._best_loss()), (
                "The loss that is best on validation data, beside the one that is best on each test set. "
                "Picking on test data flatters a model. Accuracies in percent."
            )
        number = int(name.rpartition("_")[2])
        if number >= 5:
            table, title = self._shifts(list(published.DISPARITY_TABLE_4)[number - 5])
        else:
            table, title = (self._sizes, self._debiased, self._extremes, self._schedules)[number - 1]()
        return table, f"Table {number}. {title}"

    def _sizes(self) -> tuple[pd.DataFrame, str]:
        groups = self.groups.assign(group=self.groups["group"].str.capitalize())
        ours = groups.pivot_table("faces", "dataset", "group", "first")
        datasets = list(dict.fromkeys([*groups["dataset"], *published.DISPARITY_TABLE_1]))
        table = ours.reindex(columns=list(dict.fromkeys([*ours, "Female", "Male"]))).assign(Total=ours.sum(axis=1))
        theirs = pd.DataFrame(published.DISPARITY_TABLE_1, index=["Male", "Female"]).T[["Female", "Male"]]
        difference = (table[["Female", "Male"]] - theirs).drop(list(self.unlike_data))
        theirs["Total"] = pd.Series(published.DISPARITY_TOTALS)
        table = pd.concat([table, theirs.add_suffix(", published"), difference.add_suffix(", difference")], axis=1)
        title = "Faces in each data set. The published counts of UTKFace add up to one more than their total."
        table = table.reindex(datasets).astype("Int64").rename_axis(index="Data set", columns=None).reset_index()
        return table, title + unlike_sentence(self.unlike_data)

    def _debiased(self) -> tuple[pd.DataFrame, str]:
        results = self.summary[self.summary["architecture"].isin([FINE_TUNED, VANILLA])].query("dataset != 'fairface'")
        measures = {FINE_TUNED: ("Accuracy", "Disparity"), VANILLA: ("Vanilla accuracy", "Vanilla disparity")}
        rows: list[Row] = []
        for dataset in dict.fromkeys([*published.DISPARITY_TABLE_2, *results["dataset"]]):
            ours, losses = {}, {}
            for model, own in results[results["dataset"] == dataset].groupby("architecture"):
                picks = _picks(own)
                for column, pick, key in zip(measures[model], picks, ("accuracy", "disparity"), strict=True):
                    ours[column] = pick[[key, f"{key}_low", f"{key}_high"]].tolist()
                if model == FINE_TUNED:
                    losses = {"Best loss": picks[0]["loss"], "Fairest loss": picks[1]["loss"]}
            alike = [name for model, names in measures.items() if model not in self.unlike_models for name in names]
            rows += beside(
                {"Data set": dataset},
                pd.DataFrame.from_dict(ours, "index", columns=["value", "low", "high"]),
                dict(zip(_TABLE_2, published.DISPARITY_TABLE_2.get(dataset, ()), strict=False)),
                () if dataset in self.unlike_data else alike,
                **losses,
            )
        title = "The FairFace ResNet-34, fine-tuned with its best loss and as released (vanilla), in percent."
        if results.empty:
            title += " This run has neither."
        else:
            title += " Intervals cover the faces and any seeds, not the pick of a loss on test data."
            models = {"the vanilla model": VANILLA, "the fine-tuned model": FINE_TUNED}
            unlike = {words: self.unlike_models[name] for words, name in models.items() if name in self.unlike_models}
            data = {name: why for name, why in self.unlike_data.items() if name in set(results["dataset"])}
            title += unlike_sentence(unlike | data)
        return pd.DataFrame(rows, columns=["Data set", "Source", *_TABLE_2]), title

    def _extremes(self) -> tuple[pd.DataFrame, str]:
        shifts = self.shifts.set_index(["architecture", "loss", "dataset", "group"]).to_dict()
        shifted = self.summary.merge(self.shifts[["architecture", "loss", "dataset"]].drop_duplicates())
        rows = []
        for architecture in dict.fromkeys([*shifted["architecture"], *published.DISPARITY_TABLE_3]):
            own = shifted[shifted["architecture"] == architecture]
            for number, at in enumerate(("highest accuracy", "lowest disparity")):
                ours = None
                if len(own):
                    key = tuple(_picks(own)[number][["loss", "dataset"]])
                    cells = [(column, group) for column in ("shift", "margin") for group in ("male", "female")]
                    ours = (*key, *(shifts[column].get((architecture, *key, group)) for column, group in cells))
                theirs = published.DISPARITY_TABLE_3.get(architecture, (None, None))[number]
                tied = published.DISPARITY_TABLE_3_TIES.get((architecture, number))
                rows += [
                    {"Architecture": architecture, "At": at, "Source": source} | dict(zip(_TABLE_3, row, strict=False))
                    for source, row in (("this run", ours), ("published", theirs), ("published", tied))
                    if row
                ]
        title = "Mean embedding shift from CE, where accuracy is highest and where disparity is lowest."
        title += _SHIFTS + " For lbfc_b+r with A on lfw, the paper's Table 6 has other values."
        table = pd.DataFrame(rows, columns=["Architecture", "At", "Source", *_TABLE_3])
        return table.astype(dict.fromkeys(_TABLE_3[2:], float)), title + self._also(shifted["architecture"])

    def _schedules(self) -> tuple[pd.DataFrame, str]:
        rows = []
        for architecture in dict.fromkeys([*self.recipes["architecture"], *published.DISPARITY_TABLE_4]):
            row: Row = {"Architecture": architecture}
            if len(own := self.recipes[self.recipes["architecture"] == architecture]):
                rates = ", ".join(f"{value:.2g}" for value in own["learning_rate"].unique())
                row |= {"Learning rate": rates, "Optimiser": own["optimizer"].iloc[0], "Epochs": own["epochs"].iloc[0]}
            if architecture in published.DISPARITY_TABLE_4:
                rate, optimizer, epochs = published.DISPARITY_TABLE_4[architecture]
                theirs = {"Rate": f"{rate:.2g}", "Optimiser": optimizer, "Epochs": epochs}
                if len(own):
                    pairs = zip(theirs.items(), list(row.values())[1:], strict=True)
                    row["Differs in"] = ", ".join(name.lower() for (name, a), b in pairs if a != b) or "nothing"
                row |= {f"{name}, published": value for name, value in theirs.items()}
            rows.append(row)
        columns = ["Architecture", "Learning rate", "Optimiser", "Epochs"]
        columns += ["Rate, published", "Optimiser, published", "Epochs, published", "Differs in"]
        return pd.DataFrame(rows, columns=columns).convert_dtypes(), "Training settings."

    def _shifts(self, architecture: str) -> tuple[pd.DataFrame, str]:
        keys = ["loss", "dataset"]
        ours = self.shifts[self.shifts["architecture"] == architecture]
        theirs = pd.read_csv(published.DISPARITY_SHIFTS).query("architecture == @architecture")
        table = pd.concat([theirs[keys], ours[keys]], ignore_index=True).drop_duplicates()
        table = table.sort_values("loss", key=lambda losses: pd.factorize(losses)[0], kind="stable", ignore_index=True)
        for suffix, values in (
            ("", ours.pivot(index=keys, columns="group", values="shift")),
            (" ±", ours.pivot(index=keys, columns="group", values="margin")),
            (", published", theirs.set_index(keys)),
            (", aligned", ours.pivot(index=keys, columns="group", values="aligned_shift")),
        ):
            values = values.reindex(columns=["male", "female"]).rename(columns=str.capitalize).add_suffix(suffix)
            table = table.join(values, on=keys)
        title = f"Mean embedding shift from CE, for {architecture}."
        title += _SHIFTS + self._also([architecture]) if len(ours) else " This run has no shifts for it."
        if self.own == "adience" and (ours["dataset"] == self.own).any():
            title += " Ours on adience are on the test part of another split."
        return table.rename(columns={"loss": "Loss", "dataset": "Data set"}), title

    def _also(self, architectures: Iterable[str]) -> str:
        """Return a sentence on how these architectures and the data sets depart from the paper's, if they do."""
        models = {name: self.unlike_models[name] for name in architectures if name in self.unlike_models}
        return unlike_sentence(models | dict(self.unlike_data), "Also unlike the paper's")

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


def _picks(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return the rows with the highest accuracy and with the lowest disparity."""
    return rows.sort_values("accuracy", na_position="first").iloc[-1], rows.sort_values("disparity").iloc[0]
