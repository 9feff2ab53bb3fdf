"""List the papers' figures and tables that a study has, under the papers' numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from faceaudit.audits.base import Figure
from faceaudit.papers.published import DISPARITY_TABLE_4
from faceaudit.plan.plan import Plan

_FAMILIES = {"lbfc": "LBFC", "vit_face": "ViT-Face", "instructblip": "InstructBLIP"}
_CAPTIONS = {
    "grid:tradeoff": "One point for each classifier and data set; lower right is better. Disparity is the gap between "
    "the accuracies of the two classes, without its sign. Sizes differ only to keep equal points visible.",
    "grid:disparity": "Male minus female accuracy, in points: red favours men and blue women. Bold values have a 95% "
    "interval that excludes zero. For other classes the cell is the gap between the best and the worst.",
    "grid:change": "How each class's accuracy differs from that of the same architecture under its first loss. On the "
    "diagonal both change alike; above it, the class on the vertical axis gains more.",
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
    return ["frequency_table_1"] if plan.study.papers and plan.audited_sets("verification") else []


def disparity_tables(plan: Plan) -> list[str]:
    """Return the names of the tables of a grid of classifiers."""
    trained = plan.trained("classification")
    if not trained or not plan.audited_sets("classification"):
        return []
    shifts = [number for number, name in enumerate(DISPARITY_TABLE_4, 5) if name in trained]
    return ["best_loss", *(f"disparity_table_{number}" for number in (1, 2, 3, 4, *shifts) if plan.study.papers)]


def with_frequency_numbers(plan: Plan, figures: Iterable[Figure]) -> Iterator[Figure]:
    """Yield an audit's figures, with the frequency paper's in place of those of the first data set and grouping."""
    task, trained = plan.study.verification, plan.trained("verification")
    dataset, by = next(iter(task.datasets.items())) if task else ("", ("",))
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

    def three(names: list[str], sets: list[str], where: str = "") -> list[Figure]:
        if not names or not sets:
            return []
        family = {name: _FAMILIES.get(trained[name].spec.architecture, name) for name in names}
        by_family = {title: [name for name in names if family[name] == title] for title in family.values()}
        alone, one = {name: [name] for name in names}, len(sets) == 1
        return [
            replace(
                _figure(kind, title + where, metrics=measures("metrics", sets)),
                options={"panels": list(panels.items()), "by": task.target},
            )
            for kind, title, panels in (
                ("grid:tradeoff", "Accuracy against disparity", by_family if one else alone),
                ("grid:disparity", "Direction of disparity", {sets[0]: names} if one else alone),
                ("grid:change", "Change in each group's accuracy from the first loss", by_family),
            )
        ]

    files = [str(plan.layout.output / "tables/attribution_means.parquet")] if plan.attributed() else []
    gradients = [_figure("gradients:attributions", "Integrated gradients", attribution_means=files)] if files else []
    if not plan.study.papers:
        yield from three(list(trained), datasets) + gradients
    else:
        studied = [name for name, network in trained.items() if network.spec.architecture in _FAMILIES]
        weighted = [name for name in studied if trained[name].spec.options.get("alpha") is not None]
        own = [name for name in datasets if name == plan.training_set("classification")]
        others = [name for name in datasets if name not in own]
        from_number = {
            1: [_figure("schematics:workflow", "How data, architecture and loss lead to the results")],
            2: [_figure("schematics:wiring", "The residual connections of the Levi-Hassner networks")],
            3: three([name for name in studied if name not in weighted], others),
            6: gradients,
            7: three(studied, own, ", on the test part of the training set"),
            10: three(weighted, others, ", with weighted residuals"),
        }
        for first, figures in from_number.items():
            yield from (_numbered(figure, "disparity", number) for number, figure in enumerate(figures, first))
    if any(len(network.members()) > 1 for network in trained.values()):
        yield _figure("grid:shift", "Embedding shift, before and after alignment", shifts=measures("shifts", datasets))


def _figure(kind: str, title: str, **inputs: list[str]) -> Figure:
    return Figure(kind.partition(":")[2], f"report.figures.{kind}", title, _CAPTIONS[kind], inputs=inputs)


def _numbered(figure: Figure, paper: str, number: int) -> Figure:
    return replace(figure, name=f"{paper}_figure_{number}", title=f"Figure {number}. {figure.title}")
