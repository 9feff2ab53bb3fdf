"""Where each file of a study lies."""

from collections.abc import Iterable
from pathlib import PurePosixPath

VERIFICATION_TABLES = ("metrics", "comparison", "det", "cross_group", "even_model", "setup")
CLASSIFICATION_TABLES = ("metrics", "comparison", "shifts", "setup")
FREQUENCY_TABLES = ("frequency", "band_spread", "band_tests", "band_differences")


class Layout:
    """Path patterns under a study's output folder. Snakemake fills in their wildcards, and so does `str.format`."""

    def __init__(self, output: str) -> None:
        def at(pattern: str) -> str:
            return str(PurePosixPath(output, pattern))

        self.work = at("work")
        self.log = at("logs/{job}.log")
        self.stamp = at("work/inputs/{name}.json")
        self.download = at("work/downloads/{source}.json")
        self.detector = at("work/detectors/{dataset}.json")
        self.drawn = at("work/drawn/{dataset}")
        self.faces = at("work/faces/{dataset}.parquet")
        self.pairs = at("work/pairs/{dataset}.parquet")
        self.notes = at("work/notes/{dataset}.parquet")
        self.groups = at("work/groups/{task}/{dataset}.parquet")
        self.split = at("work/split/{dataset}.parquet")
        self.split_notes = at("work/notes/split/{dataset}.parquet")
        self.store = at("work/crops/{dataset}/{crop}.npy")
        self.crops = at("work/crops/{dataset}/{crop}.parquet")
        self.verifier = at("models/{model}.safetensors")
        self.verifier_curves = at("work/curves/{model}.parquet")
        self.classifiers = at("models/{model}/seed-{seed}")
        self.classifier_curves = at("work/curves/{model}/seed-{seed}.parquet")
        self.recipes = at("work/recipes/{model}/seed-{seed}.parquet")
        self.embeddings = at("work/embeddings/{model}/{dataset}.parquet")
        self.scores = at("work/scores/{model}/{dataset}.parquet")
        self.predictions = at("work/predictions/{model}/{dataset}.parquet")
        self.importance = at("work/importance/{task}/{model}/{dataset}.parquet")
        self.attributions = at("work/attributions/{model}.parquet")
        self.measure = at("work/measures/{task}/{dataset}/{table}.parquet")
        self.table = at("tables/{name}.{format}")
        self.figure = at("figures/{name}.{format}")
        self.cards = at("model_cards")
        self.report = at("report.html")

    def measures(self, task: str, tables: tuple[str, ...]) -> dict[str, str]:
        """The outputs of a rule that measures one data set, by table."""
        return {table: self.measure.format(task=task, dataset="{dataset}", table=table) for table in tables}

    def tables(self, names: list[str], *formats: str) -> list[str]:
        """The files of some finished tables."""
        return [self.table.format(name=name, format=format_) for name in names for format_ in formats]

    def tables_by_name(self, names: Iterable[str], *more_formats: str) -> dict[str, list[str]]:
        """The outputs of a rule that finishes tables."""
        return {name: self.tables([name], "parquet", "csv", *more_formats) for name in names}
