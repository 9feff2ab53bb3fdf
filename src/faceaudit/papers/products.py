"""List the papers' figures and tables that a study has, under the papers' numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from faceaudit.audits.base import Figure
from faceaudit.config import DataSet, Sample
from faceaudit.models.entry import Model, model_spec
from faceaudit.papers import published
from faceaudit.plan.models import Network
from faceaudit.plan.plan import Plan
from faceaudit.training.settings import Margin

_FAMILIES = {"lbfc": "LBFC", "vit_face": "ViT-Face", "instructblip": "InstructBLIP"}
_CAPTIONS = {
    "grid:tradeoff": "One point for each classifier and data set; lower right is better. Disparity is the gap between "
    "the accuracies of the two classes, without its sign. Sizes differ only to keep equal points visible.",
    "grid:disparity": "Male minus female accuracy, in points: red favours men and blue women. Bold values have a 95% "
    "interval, over the faces and any seeds, that excludes zero. For other classes the cell is the gap between the "
    "best and the worst.",
    "grid:change": "The change in each class's accuracy, in percent of what the same architecture reaches under its "
    "first loss; there is no point where that is zero. On the diagonal both change alike; above it, the class on the "
    "vertical axis gains more.",
    "grid:shift": "The mean distance between a face's embeddings under the first loss and under another. Separately "
    "trained networks have unrelated axes, so the filled points, after the best rotation, are the ones to compare. A "
    "loss matters only where they lie beyond the shift that a new seed alone brings.",
    "gradients:attributions": "Which pixels lead to the predicted class, by integrated gradients from a grey image; "
    "darker counts more. The error is how far the attributions miss the change in output that they must sum to.",
    "schematics:workflow": "Each arrow is a rule of the workflow. The three shaded boxes are what the study varies.",
    "schematics:wiring": "A residual joins each convolution stage's input to its output, through a strided 1x1 "
    "projection where their shapes differ. With a weight, the output is alpha times the input plus the rest of the "
    "stage's own. This is faceaudit's wiring: the paper's text does not give its own.",
}


def frequency_tables(plan: Plan) -> list[str]:
    """Return the names of the frequency paper's tables."""
    return ["frequency_table_1"] if plan.study.papers else []


def disparity_tables(plan: Plan) -> list[str]:
    """Return the names of a grid's tables, and in the papers' study those of all the trade-off paper's."""
    grid = ["best_loss"] if plan.trained("classification") and plan.audited_sets("classification") else []
    return grid + [f"disparity_table_{number}" for number in range(1, 15) if plan.study.papers]


def frequency_departures(plan: Plan) -> dict[str, str]:
    """Return why a verifier's results on the first data set cannot be set against the paper's, where they cannot."""
    found = {}
    for _, dataset in plan.audited_sets("verification")[:1]:
        for name, network in plan.networks_on("verification", dataset).items():
            checks = {
                "another test set": _is_whole(plan.datasets[dataset], "rfw"),
                "another network": _is_plain(network.entry, published.FREQUENCY_WEIGHTS.get(name, "iresnet34")),
            }
            if network.runs:
                training = plan.verifier_training
                schedule = training.schedule.model_dump(include=set(published.FREQUENCY_SCHEDULE))
                checks["another training set"] = _is_whole(plan.datasets[training.dataset], "bupt")
                checks["another schedule"] = schedule == published.FREQUENCY_SCHEDULE
                checks["another loss"] = training.loss == Margin(kind="arc", scale=64, margin=0.5, std=0.05)
            if name in published.FREQUENCY_TABLE_1:
                found[name] = _failed(checks)
    return {name: why for name, why in found.items() if why}


def dataset_departures(plan: Plan) -> dict[str, str]:
    """Return why a data set that has a name from the trade-off paper is not the paper's, where it is not."""
    found = {}
    for name in plan.audited.get("classification", ()):
        if name in published.DISPARITY_TABLE_1:
            entry, (faces, _) = plan.datasets[name], published.DISPARITY_TABLE_1[name]
            sample = Sample(by="gender", per_group=faces) if name in ("farface", "lfw", "celeba") else None
            split = "val" if entry.reader == "fairface" else None
            same = not entry.people and entry.sample == sample and entry.options.get("split") == split
            found[name] = _failed({"another data set": entry.reader in (name, "table"), "another sample": same})
    return {name: why for name, why in found.items() if why}


def classifier_departures(plan: Plan) -> dict[str, str]:
    """Return why a classifier that has a name from the trade-off paper is not the paper's, where it is not."""
    models = {"lbfc": "lbfc", "vit": "vit_face", "iblip": "instructblip", "fairface": "fairface_resnet34"}
    found, genders = {}, {"female", "male"}
    for name, network in plan.networks["classification"].items():
        if name in (*published.DISPARITY_TABLE_4, published.FINE_TUNED, published.VANILLA):
            checks = {
                "other classes": {label.casefold() for label in plan.target("classification")["classes"]} == genders,
                "another network": _is_plain(network.entry, models[name.partition("_")[0]]),
            }
            if network.runs:
                training = plan.classifier_training
                schedule = training.architectures[name].schedule
                ours = (schedule.learning_rate, schedule.optimizer, schedule.epochs)
                checks["another training set"] = _is_whole(plan.datasets[training.dataset], "adience")
                checks["another split"] = training.split.fractions == (0.8, 0.1, 0.1)
                checks["another schedule"] = ours == published.DISPARITY_TABLE_4.get(name, (*ours[:2], 100))
            found[name] = _failed(checks)
    return {name: why for name, why in found.items() if why}


def _is_whole(entry: DataSet, reader: str) -> bool:
    return entry.reader == reader and not (entry.sample or entry.people or entry.pairs)


def _is_plain(entry: Model, model: str) -> bool:
    """Return whether an entry is that model at its own scale, in any of the paper's variants."""
    if entry.model != model or set(entry.options) - {"extra", "residual", "alpha", "pool"}:
        return False
    return entry.size in (None, model_spec(entry.model_copy(update={"size": None})).preprocessing.size)


def _failed(checks: dict[str, bool]) -> str:
    return ", ".join(reason for reason, passed in checks.items() if not passed)


def with_frequency_numbers(plan: Plan, figures: Iterable[Figure]) -> Iterator[Figure]:
    """Yield an audit's figures, with the frequency paper's in place of those of the first data set and grouping."""
    trained = plan.trained("verification")
    dataset, by = next(iter(plan.study.groupings("verification").items()), ("", ("",)))
    importance = None
    for figure in figures:
        numbered = plan.study.papers and figure.section == ("verification", dataset) and figure.options["by"] == by[0]
        if numbered and figure.draw.endswith("frequency:importance"):
            importance = figure
        elif importance and figure.draw.endswith("frequency:ranking"):
            yield _numbered(figure, "frequency", 1)
            models, biased = importance.options["models"], importance.options["striped"]
            shown = (["baseline"], biased[:2], biased[2:], [name for name in models if name not in trained])
            for number, names in enumerate(shown, 2):
                if names and names[0] in models:  # It asks for the models that it shows, and for no others.
                    needed = [
                        ("verification", f"{dataset}@{name}") for name in ["baseline"] * (names[0] in biased) + names
                    ]
                    inputs = importance.inputs | {
                        table: plan.layout.measures(table, needed) for table in importance.tables
                    }
                    figure = replace(importance, options=importance.options | {"models": names}, inputs=inputs)
                    yield _numbered(figure, "frequency", number)
            importance = None
        else:
            yield figure


def grid_figures(plan: Plan) -> Iterator[Figure]:
    """Yield the figures of a grid of classifiers, under the trade-off paper's numbers in the papers' study."""
    task, trained = plan.study.classification, plan.trained("classification")
    datasets = list(plan.audited.get("classification", ()))
    if not task or not datasets:
        return

    def measures(table: str, names: list[str]) -> list[str]:
        return plan.layout.measures(table, [("classification", name) for name in names])

    def three(names: list[str], sets: list[str], where: str = "", remark: str = "") -> list[Figure]:
        if not names or not sets:
            return []
        family = {name: _family(trained[name]) for name in names}
        by_family = {title: [name for name in names if family[name] == title] for title in family.values()}
        alone, one = {name: [name] for name in names}, len(sets) == 1
        return [
            replace(
                _figure(kind, title + where, metrics=measures("metrics", sets)),
                caption=_CAPTIONS[kind] + remark,
                options={"panels": list(panels.items()), "by": task.target},
            )
            for kind, title, panels in (
                ("grid:tradeoff", "Accuracy against disparity", by_family if one else alone),
                ("grid:disparity", "Direction of disparity", {sets[0]: names} if one else alone),
                ("grid:change", "Relative change in each group's accuracy from the first loss", by_family),
            )
        ]

    files = [str(plan.layout.output / "tables/attribution_means.parquet")] if plan.attributed() else []
    gradients = [_figure("gradients:attributions", "Integrated gradients", attribution_means=files)] if files else []
    if not plan.study.papers:
        yield from three(list(trained), datasets) + gradients
    else:
        studied = [name for name in trained if name != published.FINE_TUNED]
        remark = " The fine-tuned FairFace model of Table 2 is no part of the paper's grid, and is left out."
        remark *= published.FINE_TUNED in trained
        weighted = [name for name in studied if trained[name].spec.options.get("alpha") is not None]
        own = [name for name in datasets if name == plan.training_set("classification")]
        others = [name for name in datasets if name not in own]
        from_number = {
            1: [_figure("schematics:workflow", "How data, architecture and loss lead to the results")],
            2: [_figure("schematics:wiring", "The residual connections of the Levi-Hassner networks")],
            3: three([name for name in studied if name not in weighted], others, remark=remark),
            6: gradients,
            7: three(studied, own, ", on the test part of the training set", remark),
            10: three(weighted, others, ", with weighted residuals"),
        }
        for first, figures in from_number.items():
            yield from (_numbered(figure, "disparity", number) for number, figure in enumerate(figures, first))
    if any(len(network.members()) > 1 for network in trained.values()):
        yield _figure("grid:shift", "Embedding shift, before and after alignment", shifts=measures("shifts", datasets))


def _family(network: Network) -> str:
    """Return the title of a network's family, such as `resnet18 (timm)` for `timm:resnet18.a1_in1k`."""
    library, _, name = network.spec.architecture.partition(":")
    if library == "timm":
        return f"{name.rpartition('/')[2].partition('.')[0]} (timm)"
    return _FAMILIES.get(network.spec.architecture, network.name)


def _figure(kind: str, title: str, **inputs: list[str]) -> Figure:
    return Figure(kind.partition(":")[2], f"report.figures.{kind}", title, _CAPTIONS[kind], inputs=inputs)


def _numbered(figure: Figure, paper: str, number: int) -> Figure:
    return replace(figure, name=f"{paper}_figure_{number}", title=f"Figure {number}. {figure.title}")
