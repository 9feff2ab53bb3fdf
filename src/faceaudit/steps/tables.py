"""Join the data sets' parts into finished tables, and derive the papers' tables from them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from faceaudit.files import atomic
from faceaudit.papers import products
from faceaudit.papers.claims.designs import Design
from faceaudit.plan.plan import Plan
from faceaudit.report.privacy import without_paths
from faceaudit.steps.base import Step

if TYPE_CHECKING:
    import pandas as pd

    from faceaudit.steps.job import Job

_SOURCES = ("steps/tables.py", "report/export.py", "report/privacy.py")


def publish(job: Job, name: str, table: pd.DataFrame, kind: str, title: str | None = None) -> None:
    """Write a finished table as Parquet, and as CSV and LaTeX where the job has those outputs."""
    import pandas as pd

    from faceaudit import storage
    from faceaudit.report.export import as_csv, as_latex

    folder, provenance = job.output(name).parent.parent, job.provenance
    if folder.is_absolute() or ".." in folder.parts:  # Its path may lead through somebody's home.
        provenance["inputs"] = {
            file.removeprefix(f"{folder}/"): digest for file, digest in provenance["inputs"].items()
        }
    storage.write(job.output(name), table, kind, provenance | {"title": title})
    table = storage.conform(table, kind).to_pandas(types_mapper=pd.ArrowDtype)
    for file in job.outputs[name][1:]:
        with atomic(file) as scratch:
            scratch.write_text(as_csv(table) if file.suffix == ".csv" else as_latex(table, title or ""), "utf-8")


class Tables(Step):
    """Join the parts of each table."""

    sources = _SOURCES

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls()

    def run(self, job: Job) -> None:
        for name in job.outputs:
            publish(job, name, job.read_all(name), job.facts_of(name)["kind"])


class DataTables(Tables):
    """List the groups, the notes on labels, photos and pairs, and every image that gave no crop.

    The lists in `work/` name the images. Those in `tables/` do so only with `show_paths`.
    """

    show_paths: bool | None = None

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(show_paths=plan.study.show_paths or None)

    def run(self, job: Job) -> None:
        import pandas as pd

        from faceaudit import storage
        from faceaudit.data.dataset import Notes
        from faceaudit.report.export import as_csv

        notes, failures = [storage.empty("notes"), *map(storage.read, job.inputs["notes"])], [storage.empty("failures")]
        for faces, crops in zip(job.inputs["faces"], job.inputs["crops"], strict=True):
            table, repairs = storage.read(crops).join(storage.read(faces, ["path"])).assign(dataset=faces.stem), Notes()
            failures.append(table.loc[table["status"] != "ok", ["dataset", "path", "status", "reason"]])
            for repair, paths in table[table["repair"].fillna("") != ""].groupby("repair")["path"]:
                repairs.add(repair, paths)
            notes.append(repairs.table().assign(dataset=faces.stem))
        publish(job, "groups", _once(job.read_all("groups")), "groups")
        lists = {"notes": _once(pd.concat(notes, ignore_index=True)), "failures": pd.concat(failures).drop_duplicates()}
        for name, table in lists.items():
            with atomic(job.output(f"{name}_in_full")) as scratch:
                scratch.write_text(as_csv(table), "utf-8")
            if name in job.outputs:
                publish(job, name, table if self.show_paths else without_paths(name, table), name)


def _once(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table in which a row that holds for several tasks stands once, without a task."""
    rest, table = table.columns.drop("task"), table.drop_duplicates()
    return table.assign(task=table["task"].mask(table.duplicated(rest, keep=False))).drop_duplicates(rest)


class _Papers(Step):
    """A step that sets this run's results beside the papers'.

    Attributes:
        grouping: The first grouping of the first data set on which verifiers are audited.
        own: The data set that the classifiers were trained on.
    """

    sources = (*_SOURCES, "papers/*.py", "papers/*.csv", "report/grid.py")

    caveat: str | None = None
    grouping: str
    target: str
    own: str

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(
            caveat=plan.caveat,
            grouping=next(iter(plan.audited.get("verification", {}).values()), [""])[0],
            target=plan.study.classification.target if plan.study.classification else "",
            own=plan.training_set("classification") or "",
        )

    def publish(self, job: Job, name: str, table: pd.DataFrame, title: str) -> None:
        """Write a paper's table, with the study's caveat in its title."""
        publish(job, name, table, "paper_table", f"{title} {self.caveat.rstrip('.')}." if self.caveat else title)


class FrequencyPaper(_Papers):
    """Set this run's verification accuracies beside the frequency paper's.

    Attributes:
        reseeded: The verifiers that are the baseline with another seed.
        unlike: Why a verifier's results cannot be set against the paper's.
    """

    reseeded: tuple[str, ...] = ()
    unlike: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, plan: Plan) -> Self:
        own = {"reseeded": tuple(plan.repeats()), "unlike": tuple(products.frequency_departures(plan).items())}
        return super().of(plan).model_copy(update=own)

    def run(self, job: Job) -> None:
        from faceaudit.papers.frequency import table_1
        from faceaudit.storage import empty

        metrics = job.read("metrics") if job.inputs["metrics"] else empty("metrics")
        self.publish(job, "frequency_table_1", *table_1(metrics, self.grouping, self.reseeded, dict(self.unlike)))


class DisparityPaper(_Papers):
    """Write the tables of the grid of classifiers.

    Attributes:
        unlike_models, unlike_data: Why a classifier or a data set is not the paper's of that name.
    """

    unlike_models: tuple[tuple[str, str], ...] = ()
    unlike_data: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, plan: Plan) -> Self:
        models, data = products.classifier_departures(plan), products.dataset_departures(plan)
        own = {"unlike_models": tuple(models.items()), "unlike_data": tuple(data.items())}
        return super().of(plan).model_copy(update=own)

    def run(self, job: Job) -> None:
        from faceaudit.papers import disparity
        from faceaudit.storage import empty

        tables = disparity.Tables(
            **{name: job.read_all(name) if files else empty(name) for name, files in job.inputs.items()},
            by=self.target,
            own=self.own,
            unlike_models=dict(self.unlike_models),
            unlike_data=dict(self.unlike_data),
        )
        for name in job.outputs:
            self.publish(job, name, *tables.named(name))


class Claims(Step):
    """Test the papers' claims on this run's results, and set the losses' effects beside the seeds'.

    Attributes:
        left_out: Each verifier that never saw a group, with that group.
        repeats: The verifiers that differ from the baseline only in their seed.
        own: The data set that the classifiers were trained on. The paper's claims are about the others.
    """

    sources = (*_SOURCES, "papers/claims/*.py")

    left_out: tuple[tuple[str, str], ...]
    repeats: tuple[str, ...]
    target: str
    own: str
    designs: tuple[Design, ...]

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(
            left_out=tuple(plan.left_out_groups().items()),
            repeats=tuple(plan.repeats()),
            target=plan.study.classification.target if plan.study.classification else "",
            own=plan.training_set("classification") or "",
            designs=tuple(Design.of(plan, name) for name in plan.trained("classification")),
        )

    def run(self, job: Job) -> None:
        import pandas as pd

        from faceaudit.papers.claims.classifiers import classifier_claims
        from faceaudit.papers.claims.grid import Grid, seed_effects
        from faceaudit.papers.claims.verifiers import Verifiers
        from faceaudit.storage import empty

        def read(prefix: str, *kinds: str) -> dict[str, pd.DataFrame]:
            return {kind: job.read_all(prefix + kind) if job.inputs[prefix + kind] else empty(kind) for kind in kinds}

        rows = []
        if job.inputs["verifier_metrics"]:
            tables = read("verifier_", "metrics", "comparison", "frequency", "band_tests", "band_differences")
            claims = Verifiers(tables, dict(self.left_out), self.repeats).claims()
            rows += [("Frequency Matters", *claim) for claim in claims]
        if "seed_effects" in job.outputs:
            tables = read("classifier_", "metrics", "comparison", "shifts")
            datasets = list(tables["metrics"]["dataset"].unique())
            effects = pd.DataFrame(seed_effects(Grid(tables, self.designs, self.target, datasets)))
            publish(job, "seed_effects", effects, "seed_effects")
            designs = [design for design in self.designs if not design.debiased]
            grid = Grid(tables, designs, self.target, [name for name in datasets if name != self.own] or datasets)
            rows += [("Disparity-Accuracy Trade-offs", *claim) for claim in classifier_claims(grid)]
        publish(job, "claims", pd.DataFrame(rows, columns=empty("claims").columns), "claims")
