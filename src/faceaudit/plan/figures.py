"""List the figures of a study's audits and trainings, with their file names and inputs."""

from collections.abc import Iterator
from dataclasses import replace

from faceaudit.audits.base import Figure, Subject
from faceaudit.plan.plan import Plan, slug


def audit_figures(plan: Plan, task: str, dataset: str, by: str) -> Iterator[Figure]:
    """Yield the figures that the audits of one data set draw for one grouping; with the first, those that have none."""
    networks = {name: net for name, net in plan.networks_on(task, dataset).items() if name not in plan.repeats()}
    models = [one.members()[0][0] for name, one in plan.models_on(task, dataset).items() if name not in plan.repeats()]
    variants = [name for name, net in networks.items() if net.runs and name != "baseline" and task == "verification"]
    for audit in plan.study.audits(task, dataset):
        for figure in audit.figures(Subject(task, models, variants, plan.study.statistics)):
            inputs = {table: [plan.layout.measure(table, task, dataset)] for table in (*figure.tables, "groups")}
            name, title = f"{figure.name}_{dataset}", f"{figure.title}: {dataset}"
            figure = replace(figure, name=name, title=title, inputs=inputs, section=(task, dataset))
            if figure.grouped:
                options = {"by": by, **figure.options}
                yield replace(figure, name=f"{name}_{slug(by)}", title=f"{title}, by {by}", options=options)
            elif by == plan.audited[task][dataset][0]:
                yield figure


def training_figures(plan: Plan) -> Iterator[Figure]:
    """Yield the learning curves of each task that trains."""
    caption = (
        "Training loss and validation accuracy after each epoch. Losses with different terms are on different scales."
    )
    for task in ("verification", "classification"):
        if files := plan.training_files("work/curves/{}.parquet", task):
            title = f"Training of the {task} models"
            yield Figure(f"curves_{task}", "report.figures.training:curves", title, caption, inputs={"curves": files})
