"""What a study delivers, and what each of its tables, figures, model cards and the report is made from."""

from typing import Any

from faceaudit.config import CIRCUMSTANCES
from faceaudit.papers.published import DISPARITY_TABLE_4
from faceaudit.plan.figures import plan_figures
from faceaudit.plan.layout import CLASSIFICATION_TABLES, FREQUENCY_TABLES, VERIFICATION_TABLES
from faceaudit.plan.plan import Plan

Parts = dict[str, list[str]]
Slice = dict[str, Any]


class Products:
    """Like `Wiring`, for the last stage. Each `*_parts` maps finished tables to the files that they join."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.study, self.at = plan, plan.study, plan.at
        self.figures = plan_figures(plan)

    def measure_parts(self) -> Parts:
        pairs, faces = self.plan.audits("verification", "scores"), self.plan.audits("classification")
        parts = {table: self.plan.measures(table, pairs) for table in VERIFICATION_TABLES}
        for table in CLASSIFICATION_TABLES:
            parts[table] = parts.get(table, []) + self.plan.measures(table, faces)
        return {table: files for table, files in parts.items() if files}

    def frequency_parts(self) -> Parts:
        explained = self.plan.explained()
        return {table: self.plan.measures(table, explained) for table in FREQUENCY_TABLES if explained}

    def training_parts(self) -> Parts:
        curves = self.plan.curves("verification") + self.plan.curves("classification")
        parts = {"curves": curves, "recipes": self.plan.runs(self.at.recipes)}
        return {table: files for table, files in parts.items() if files}

    def _stores(self) -> list[tuple[str, str]]:
        """Each data set and crop that some network reads."""
        stores = []
        for task, section in (("verification", self.study.verification), ("classification", self.study.classification)):
            for network in self.plan.networks[task].values():
                trained_on = [section.training.dataset] if network.runs and section and section.training else []
                stores += [(dataset, network.crop) for dataset in (*self.plan.audited[task], *trained_on)]
        return list(dict.fromkeys(stores))

    def data_tables_input(self) -> Parts:
        stores, split = self._stores(), self.plan.split_dataset()
        notes = [self.at.notes.format(dataset=dataset) for dataset in dict(stores)]
        notes += self.plan.measures("notes", self.plan.audits())
        return {
            "groups": [self.at.groups.format(task=task, dataset=dataset) for task, dataset in self.plan.audits()],
            "notes": notes + ([self.at.split_notes.format(dataset=split)] if split else []),
            "faces": [self.at.faces.format(dataset=dataset) for dataset, _ in stores],
            "crops": [self.at.crops.format(dataset=dataset, crop=crop) for dataset, crop in stores],
        }

    def data_table_names(self) -> list[str]:
        return ["groups", "notes", "failures"] if self._stores() else ["groups", "notes"]

    # The papers

    def frequency_paper_names(self) -> list[str]:
        return ["frequency_table_1"] * (self.study.papers and bool(self.plan.audits("verification")))

    def frequency_paper_input(self) -> Parts:
        return {"metrics": self.plan.measures("metrics", self.plan.audits("verification")[:1])}

    def frequency_paper(self) -> Slice:
        by = next(iter(self.plan.audited["verification"].values()))[0]
        return {"by": by, "caveat": self.plan.caveat}

    def disparity_paper_names(self) -> list[str]:
        trained = self.plan.trained("classification")
        if not trained or not self.plan.audits("classification"):
            return []
        shifts = [number for number, name in enumerate(DISPARITY_TABLE_4, 5) if name in trained]
        return ["best_loss", *(f"disparity_table_{number}" for number in (1, 2, 3, 4, *shifts) if self.study.papers)]

    def disparity_paper_input(self) -> Parts:
        audits = self.plan.audits("classification")
        return {
            "metrics": self.plan.measures("metrics", audits),
            "shifts": self.plan.measures("shifts", audits),
            "groups": [self.at.groups.format(task=task, dataset=dataset) for task, dataset in audits],
            "recipes": self.plan.runs(self.at.recipes),
        }

    def disparity_paper(self) -> Slice:
        target = self.study.classification.target if self.study.classification else None
        return {"by": target, "own": self.plan.split_dataset(), "caveat": self.plan.caveat}

    def claims_names(self) -> list[str]:
        return ["claims"] * bool(self.study.papers or self.training_parts())

    def claims_input(self) -> Parts:
        verification, classification = self.plan.audits("verification")[:1], self.plan.audits("classification")
        explained = [audit for audit in self.plan.explained() if audit in verification]
        return {
            "verification": self.plan.measures("comparison", verification),
            **{
                table: self.plan.measures(table, explained) for table in ("frequency", "band_tests", "band_differences")
            },
            **{table: self.plan.measures(table, classification) for table in ("metrics", "comparison", "shifts")},
        }

    def claims(self) -> Slice:
        by = next(iter(self.plan.audited.get("verification", {}).values()), [None])[0]
        networks = self.plan.trained("classification")
        return self.disparity_paper() | {
            "ethnicity": by,
            "left_out": self.plan.left_out_groups(),
            "families": {name: network.spec.architecture for name, network in networks.items()},
        }

    def cards_input(self) -> Parts:
        verifiers = self.plan.runs(self.at.verifier, "verification")
        return {
            "weights": verifiers + self.plan.runs(self.at.classifiers),
            "metrics": self.measure_parts()["metrics"],
        }

    def cards(self) -> Slice:
        return {"caveat": self.plan.caveat}

    # Figures and the report

    def figure_input(self, name: str) -> Parts:
        return self.figures[name].inputs

    def figure(self, name: str) -> Slice:
        figure = self.figures[name]
        return {"kind": figure.kind, "title": figure.title, "options": figure.options, "caveat": self.plan.caveat}

    def table_names(self) -> list[str]:
        joined = [*self.measure_parts(), *self.frequency_parts(), *self.training_parts(), *self.data_table_names()]
        return [*joined, *self.frequency_paper_names(), *self.disparity_paper_names(), *self.claims_names()]

    def report_input(self) -> Parts:
        networks = [(task, name, model) for task, name in self.plan.audits() for model in self.plan.networks[task]]
        results = {"verification": self.at.scores, "classification": self.at.predictions}
        return {
            "tables": self.at.tables(self.table_names(), "parquet"),
            "figures": [self.at.figure.format(name=name, format="png") for name in self.figures],
            "results": [results[task].format(model=model, dataset=name) for task, name, model in networks]
            + [
                self.at.importance.format(task=task, model=model, dataset=name)
                for task, name, model in networks
                if (task, name) in self.plan.explained()
            ],
            "stamps": sorted({self.plan.inputs[name].file for name in self._used_inputs()}),
        }

    def _used_inputs(self) -> list[str]:
        datasets = {dataset for dataset, _ in self._stores()}
        prefixes = ("data-", "pairs-")
        return [
            name for name in self.plan.inputs if not name.startswith(prefixes) or name.partition("-")[2] in datasets
        ]

    def report(self) -> Slice:
        return {
            "study": self.study.model_dump(mode="json", exclude=CIRCUMSTANCES),
            "caveat": self.plan.caveat,
            "audits": [
                {
                    "task": task,
                    "dataset": name,
                    "by": self.plan.audited[task][name],
                    "models": list(self.plan.networks[task]),
                }
                for task, name in self.plan.audits()
            ],
            "figures": [
                {"kind": figure.kind, "title": figure.title, "audit": figure.audit} for figure in self.figures.values()
            ],
            "left_out": self.plan.left_out,
        }

    def everything(self) -> list[str]:
        """The default target."""
        return [
            self.at.report,
            *self.at.tables(self.table_names(), "csv"),
            *self.at.tables([*self.frequency_paper_names(), *self.disparity_paper_names()], "tex"),
            *self.report_input()["tables"],
            *(self.at.figure.format(name=name, format=format_) for name in self.figures for format_ in ("pdf", "png")),
            *([self.at.cards] if self.training_parts() else []),
        ]
