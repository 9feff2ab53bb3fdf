import json
import re

from faceaudit.config import AUDITS, NAME, TASK_AUDITS
from faceaudit.driver.hooks import Driver
from faceaudit.driver.upgrade import COMMAND
from faceaudit.papers import products as papers
from faceaudit.plan.plan import DATA_INPUTS, ON_FACES
from faceaudit.steps import age, classification, crops, data, measures, records, saved, tables, verification
from faceaudit.steps import report as pages

driver = Driver(config, workflow)
plan, settings_of, named_files = driver.plan, driver.settings_of, driver.named_files
layout, memory = plan.layout, driver.memory

OUT = layout.output
ENV = "../../envs/faceaudit.yaml"
# The local profile has one `accelerator`, so that networks take turns on a GPU.
ACCELERATOR = int(plan.study.device != "cpu")

VERIFIERS, CLASSIFIERS = plan.networks["verification"], plan.networks["classification"]
ESTIMATORS = plan.networks["age"]
OUTPUTS = {"verification": "scores", "classification": "predictions", "identification": "embeddings", "age": "estimates"}
VERIFIED, CLASSIFIED = plan.audited_sets("verification"), plan.audited_sets("classification")
VERIFIER_SET, CLASSIFIER_SET = plan.training_set("verification"), plan.training_set("classification")
CLASSIFIER_TEST_SETS = list(plan.audited.get("classification", ()))
FIGURES = pages.planned_figures(plan)
WEIGHTS = plan.training_files("models/{}.safetensors", "verification") + plan.training_files("models/{}", "classification")
CURVES = [file for task in plan.networks for file in plan.training_files("work/curves/{}.parquet", task)]
RECIPES = plan.training_files("work/recipes/{}.parquet", "classification")


wildcard_constraints:
    dataset=NAME,
    model=NAME,
    crop=NAME,
    seed=r"\d+",
    task="|".join(ON_FACES),


def each(pattern, **choices):
    """Return an input function that fills in a path from the rule's wildcards and from `choices`.

    A choice is a value, a list of values, or a function of the wildcards that returns either.
    """

    def files(wildcards):
        driver.check()
        chosen = {name: choice(wildcards) if callable(choice) else choice for name, choice in choices.items()}
        return expand(pattern, **{**wildcards, **chosen})

    return files


def one_of(names):
    """Return a wildcard constraint."""
    return "|".join(map(re.escape, names)) or "(?!)"


def growing(amount):
    """Return a time that grows with each attempt."""
    return lambda wildcards, attempt: amount * attempt


def stamps(*names):
    """Return the files that stand for those of the named inputs that the study has."""
    return [plan.inputs[name].file for name in names if name in plan.inputs]


def own_detector(dataset):
    """Return the stamp of the user's detector, if there is one and the data set may need it."""
    return stamps("detector") if dataset and plan.may_detect(dataset) else []


def detector(wildcards):
    """Return the stamp of the detector that a data set may need: the user's, or else the default one."""
    default = [OUT / f"work/detectors/{wildcards.dataset}.json"] if plan.may_detect(wildcards.dataset) else []
    return own_detector(wildcards.dataset) or default


def verifier_crop(wildcards):
    return VERIFIERS[wildcards.model].crop


def if_trained(wildcards):
    """Return the verifier's name if this study trains it, and else none."""
    return [wildcards.model] if VERIFIERS[wildcards.model].runs else []


def given_verifier(wildcards):
    """Return the stamps of a verifier that this study does not train."""
    return [] if if_trained(wildcards) else VERIFIERS[wildcards.model].stamps


def classifier_crop(wildcards):
    return CLASSIFIERS[wildcards.model].crop


def classifier_stamps(wildcards):
    return CLASSIFIERS[wildcards.model].stamps


def seeds(wildcards):
    """Return the seeds with which a classifier is trained, or none for a given one."""
    return list(CLASSIFIERS[wildcards.model].runs)


def first_seed(wildcards):
    return seeds(wildcards)[:1]


def attributed_set(wildcards):
    return plan.attributed()[wildcards.model]


def if_split(*datasets):
    """Return the classifiers' training set if it is among these, since only its test part is audited."""
    return [name for name in datasets if name == CLASSIFIER_SET]


def estimator_crop(wildcards):
    return ESTIMATORS[wildcards.model].crop


def task_crop(wildcards):
    return plan.networks[wildcards.task][wildcards.model].crop


def results_of(need, task, dataset):
    """Return the files in which each model has what an audit needs. Saved outputs are all that some models have."""
    models = plan.models_on(task, dataset) if need in ("outputs", "embeddings") else plan.networks_on(task, dataset)
    folder = {"outputs": OUTPUTS[task], "importance": f"importance/{task}", "quality": f"quality/{task}"}.get(need, need)
    return [OUT / f"work/{folder}/{model}/{dataset.partition('@')[0]}.parquet" for model in models]


def stored_results(audit):
    """Return the input function of an audit: what it needs of one task's results on one data set."""

    def files(wildcards):
        driver.check()
        task, dataset = wildcards.task, wildcards.dataset.partition("@")[0]
        if task == "scores":
            return {"raw": stamps(f"scores-{dataset}", f"people-{dataset}")}
        models = plan.models_on(task, wildcards.dataset).values()
        return {
            "faces": OUT / f"work/faces/{dataset}.parquet",
            "groups": OUT / f"work/groups/{task}/{dataset}.parquet",
            "pairs": [OUT / f"work/pairs/{dataset}.parquet"] if task == "verification" else [],
            "split": [OUT / f"work/split/{dataset}.parquet"] if if_split(dataset) and task == "classification" else [],
            "crops": [OUT / f"work/crops/{dataset}/{model.crop}.parquet" for model in models],
            **{need: results_of(need, task, wildcards.dataset) for need in audit.needs},
        }

    return files


def model_runs():
    """Return what each network gave on each data set, whose provenance the report lists."""
    return [
        file
        for task, dataset in plan.audited_sets(*ON_FACES)
        for need in ("outputs", "importance", "corrupted")
        if needed(need, task, dataset)
        for file in results_of(need, task, dataset)[: len(plan.networks_on(task, dataset))]
    ]


def needed(need, task, dataset):
    return any(need in audit.needs for audit in plan.study.audits(task, dataset))


def explained(task, dataset):
    return needed("importance", task, dataset)
