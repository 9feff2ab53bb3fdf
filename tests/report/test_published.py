"""The published values beside a run's, on simulated tables."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from faceaudit import storage
from faceaudit.config import parse_study
from faceaudit.papers import products, published
from faceaudit.plan.plan import Plan
from faceaudit.report.export import as_latex
from faceaudit.report.grid import mean_shifts, summarise
from faceaudit.report.sections import plain_table
from faceaudit.steps.job import Job
from faceaudit.steps.tables import DisparityPaper, FrequencyPaper

CHECKOUT = Path(__file__).parents[2]
PAPERS, REPLICATION = "config.yaml", "workflow/studies/replication.yaml"
SHIFT_TABLES = [f"disparity_table_{number}" for number in range(5, 15)]


def plan_of(file, edit=lambda study: None):
    study = yaml.safe_load((CHECKOUT / file).read_text())
    edit(study)
    return Plan(parse_study(study, file))


def stored(rows, kind):
    return storage.conform(pd.DataFrame(rows, columns=storage.empty(kind).columns), kind).to_pandas()


def measured(run, by, group, metric, value, margin=0.01):
    return run | {
        "by": by,
        "group": group,
        "metric": metric,
        "value": value,
        "low": value - margin,
        "high": value + margin,
    }


def simulated_verifiers(plan, random):
    rows = []
    for _, dataset in plan.audited_sets("verification")[:1]:
        by = plan.audited["verification"][dataset][0]
        groups = published.FREQUENCY_COLUMNS[:4] if by == "ethnicity" else ("female", "male")
        for model in plan.networks_on("verification", dataset):
            run, values = {"model": model, "dataset": dataset}, random.uniform(0.85, 0.95, len(groups))
            rows += [measured(run, by, group, "accuracy", value) for group, value in zip(groups, values, strict=True)]
            across = {"accuracy": values.mean(), "std": values.std(), "ser": (1 - values.min()) / (1 - values.max())}
            rows += [measured(run, by, "all", metric, value) for metric, value in across.items()]
    return {"metrics": stored(rows, "metrics")}


def simulated_grid(plan, random):
    rows = {"metrics": [], "shifts": [], "groups": [], "recipes": []}
    datasets, genders = list(plan.audited.get("classification", ())), ("female", "male")
    rows["groups"] = [{"dataset": d, "by": "gender", "group": g, "faces": 2500} for d, g in product(datasets, genders)]
    for name, network in plan.networks["classification"].items():
        members, level = network.members(), random.uniform(0.75, 0.9)
        for model, seed in members:
            if network.runs:
                schedule = plan.classifier_training.architectures[name].schedule.model_dump()
                rows["recipes"].append(schedule | {"model": model, "seed": seed, "validation_accuracy": level})
            for number, dataset in enumerate(datasets):
                run = {"model": model, "seed": seed, "dataset": dataset}
                female, male = level + 0.05 * np.sin([number, 2 * number]) + random.normal(0, 0.01, 2)
                if seed is None or seed != network.twin:
                    rows["metrics"] += [
                        measured(run, "all", "all", "accuracy", (female + male) / 2),
                        measured(run, "gender", "female", "accuracy", female),
                        measured(run, "gender", "male", "accuracy", male),
                        measured(run, "gender", "all", "disparity", male - female),
                    ]
                if (model, seed) != members[0]:
                    run |= {"reference": members[0][0], "aligned_shift": 2.0, "standard_error": 0.1}
                    rows["shifts"] += [run | {"group": group, "shift": random.uniform(10, 11)} for group in genders]
    return {kind: stored(table, kind) for kind, table in rows.items()}


def run_steps(plan, folder):
    """Return each of the papers' tables, with its title, as the steps write them from simulated results."""
    found, random = {}, np.random.default_rng(0)
    for step, tables, names in (
        (FrequencyPaper, simulated_verifiers(plan, random), products.frequency_tables(plan)),
        (DisparityPaper, simulated_grid(plan, random), products.disparity_tables(plan)),
    ):
        inputs = {kind: [folder / f"{kind}.parquet"] if len(table) else [] for kind, table in tables.items()}
        for kind, table in tables.items():
            storage.write(folder / f"{kind}.parquet", table, kind, {})
        outputs = {name: [folder / f"{name}.{suffix}" for suffix in ("parquet", "csv", "tex")] for name in names}
        step.model_validate_json(step.of(plan).model_dump_json()).run(Job("", "", {}, inputs, outputs, folder))
        for name, (file, *_) in outputs.items():
            found[name] = storage.read(file), storage.read_provenance(file)["title"]
    return found


def only_scores(study):
    del study["verification"], study["classification"]
    study["scores"] = {"given": {"path": "scores.csv", "by": ["gender"]}}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    plans = {"papers": plan_of(PAPERS), "small": plan_of(REPLICATION), "none": plan_of(PAPERS, only_scores)}
    return {name: run_steps(plan, tmp_path_factory.mktemp(name)) for name, plan in plans.items()}


def source(table, name):
    return table[table["Source"] == name].set_index(table.columns[0]).drop(columns="Source")


@pytest.mark.parametrize("study", ["papers", "small", "none"])
def test_every_published_row_is_shown_whatever_the_study_lacks(runs, study):
    tables = {name: table for name, (table, _) in runs[study].items()}
    rows = source(tables["frequency_table_1"], "published")[list(published.FREQUENCY_COLUMNS)]
    assert {model: tuple(row) for model, row in rows.iterrows()} == published.FREQUENCY_TABLE_1
    assert tables["disparity_table_1"]["Total, published"].sum() == 17463 + 86486
    rows = source(tables["disparity_table_2"], "published")
    assert {dataset: tuple(row) for dataset, row in rows.iterrows()} == published.DISPARITY_TABLE_2
    assert len(source(tables["disparity_table_3"], "published")) == 18
    assert tables["disparity_table_4"]["Epochs, published"].count() == 10
    assert sum(tables[name]["Male, published"].count() for name in SHIFT_TABLES) == 288


@pytest.mark.parametrize(("name", "row"), [("frequency_table_1", "without_asian"), ("disparity_table_2", "lfw")])
def test_like_for_like_has_an_interval_and_a_difference(runs, name, row):
    table, title = runs["papers"][name]
    ours, low, high, theirs, difference = (
        source(table, name).select_dtypes("number").loc[row]
        for name in ("this run", "95% low", "95% high", "published", "difference")
    )
    assert ((low <= ours) & (ours < high)).all()
    assert list(difference) == pytest.approx(list(ours - theirs))
    assert "Not like for like" not in title


def test_a_small_study_gets_reasons_in_place_of_differences(runs):
    table, title = runs["small"]["frequency_table_1"]
    assert source(table, "difference").empty
    assert "baseline (other groups, another test set, another network, another training set" in title
    assert (
        " ".join(source(table, "this run").index) == "baseline without_female without_male control sface mobilefacenet"
    )
    table, title = runs["small"]["disparity_table_1"]
    assert table.set_index("Data set")["Male, difference"].dropna().to_dict() == {"fairface": -3288, "lfw": -466}
    assert "utkface (another sample)" in title
    table, title = runs["small"]["disparity_table_5"]
    assert not table.filter(like="difference").size
    assert table["Male ±"].count() == table["Male"].count() > 0
    assert "lbfc_b (another network, another training set, another split, another schedule)" in title


def test_the_papers_study_departs_in_nothing_until_it_is_changed():
    def shorten(study):
        study["verification"]["training"]["schedule"]["epochs"] = 1
        study["classification"]["models"]["fairface_vanilla"] = {"model": "fairface_resnet34", "size": 64}

    plan = plan_of(PAPERS)
    assert products.frequency_departures(plan) == products.classifier_departures(plan) == {}
    assert products.dataset_departures(plan) == {}
    plan = plan_of(PAPERS, shorten)
    assert products.frequency_departures(plan) == dict.fromkeys(plan.trained("verification"), "another schedule")
    assert products.classifier_departures(plan) == {"fairface_vanilla": "another network"}


@pytest.mark.parametrize(("seeds", "between_seeds"), [(1, 0), (3, 0), (2, 0.03), (3, 0.01), (3, 0.05)])
def test_an_interval_covers_the_truth_over_faces_and_seeds(seeds, between_seeds):
    random, trials = np.random.default_rng(0), 2000
    values = (random.normal(0, 0.01, (trials, 1)) + random.normal(0, between_seeds, (trials, seeds))).ravel()
    runs = pd.DataFrame({"model": np.repeat(np.arange(trials), seeds), "dataset": "d", "group": "all", "value": values})
    runs = runs.assign(low=values - 0.0196, high=values + 0.0196)
    metrics = pd.concat([runs.assign(by="all", metric="accuracy"), runs.assign(by="gender", metric="disparity")])
    summary = summarise(metrics, "gender")
    assert 0.935 < ((summary["low"] < 0) & (summary["high"] > 0)).mean() < 0.995


def test_the_margin_of_a_shift_allows_for_the_seeds():
    run = {"model": "a/T", "reference": "a/CE", "dataset": "d", "group": "male", "standard_error": 0.0}
    [margin] = mean_shifts(stored([run | {"shift": shift} for shift in (4, 5, 6)], "shifts"))["margin"]
    assert margin == pytest.approx(4.303 / 3**0.5, abs=0.001)


@pytest.mark.parametrize("file", [PAPERS, REPLICATION])
def test_every_trained_architecture_is_drawn_or_named_as_left_out(file):
    plan = plan_of(file)
    figures = {figure.name: figure for figure in products.grid_figures(plan)}
    for number in (3, 4, 5):
        main, weighted = figures[f"disparity_figure_{number}"], figures[f"disparity_figure_{number + 7}"]
        drawn = {name for figure in (main, weighted) for _, names in figure.options["panels"] for name in names}
        assert set(plan.trained("classification")) - drawn == ({"fairface"} if "FairFace" in main.caption else set())
    assert (("resnet18 (timm)", ["resnet18"]) in main.options["panels"]) == (file == REPLICATION)


def test_counts_with_gaps_are_printed_whole(runs):
    counts = runs["small"]["disparity_table_1"][0][["Total"]].astype(float)
    assert {cell.text for [cell] in plain_table(counts, "").rows} == {"5000", "\N{EN DASH}"}


def test_a_long_table_goes_on_in_another_float():
    text = as_latex(pd.DataFrame({"Male, published": range(60)}), "Title")
    assert text.count(r"\shortstack[r]{Male,\\published}") == text.count(r"\begin{table}") == 2
    assert all(f"\n{number} \\\\" in text for number in range(60))
