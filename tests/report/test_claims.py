"""The claims, on tables in which the answer is planted."""

from collections import defaultdict
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from benchmarks import claims as simulated
from benchmarks.claims import BIAS, EFFECTS, OF_CLASSIFIERS, OF_VERIFIERS, WORLDS, named
from faceaudit import storage
from faceaudit.audits.classification import ClassificationAudit
from faceaudit.audits.results import Results
from faceaudit.audits.run import Run
from faceaudit.config import parse_study
from faceaudit.metrics.settings import Statistics
from faceaudit.papers.claims.cases import Case, Noise, estimate, judge
from faceaudit.papers.claims.classifiers import classifier_claims
from faceaudit.papers.claims.designs import Stage
from faceaudit.papers.claims.grid import Grid, seed_effects
from faceaudit.papers.claims.verifiers import Verifiers
from faceaudit.papers.disparity import Tables
from faceaudit.plan.plan import Plan
from faceaudit.steps.job import Job
from faceaudit.steps.tables import Claims
from faceaudit.storage import conform, empty

FAMILIES = {"small": "lbfc", "large": "vit_face"}
CLAIMS = (*OF_VERIFIERS, *OF_CLASSIFIERS)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@cache
def rates(name):
    return WORLDS[name].rates(60 if WORLDS[name].false else 10)


@pytest.mark.parametrize("words", CLAIMS)
def test_a_planted_truth_is_found(words):
    assert min(rates(name)[words] for name, world in WORLDS.items() if words in world.true) >= 0.8


@pytest.mark.parametrize("words", CLAIMS)
def test_a_planted_null_is_rarely_supported(words):
    assert max(rates(name)[words] for name, world in WORLDS.items() if words in world.false) <= 0.05


def test_every_claim_is_planted_and_cites_a_section(random):
    claims = [*simulated.verifiers(random), *simulated.classifiers(random)]
    assert [named(claims, words) for words in CLAIMS] == claims
    assert all(claim.section for claim in claims)


@pytest.mark.parametrize(
    ("extent", "effects", "verdict"),
    [
        ("all", [2.1, 2.1, 2.1], "supported"),
        ("all", [9, 0], "inconclusive"),
        ("all", [9, 9, 9, -9], "contradicted"),
        ("all", [9, 9, 9, -2.1], "inconclusive"),
        ("most", [9, 9, -9], "supported"),
        ("most", [9, 0, -9], "inconclusive"),
        ("most", [-9, -9, 9], "contradicted"),
        ("some", [0, 9], "supported"),
        ("some", [0, 2.1], "inconclusive"),
        ("all", [], "inconclusive"),
    ],
)
def test_verdicts(extent, effects, verdict):
    cases = {str(number): estimate(effect, 1) for number, effect in enumerate(effects)}
    assert judge("", "", extent, cases, "", "").verdict == verdict


def test_three_seeds_have_two_degrees_of_freedom():
    assert estimate(4.303, 0, Noise(1, 2)).p_for == pytest.approx(0.025, rel=0.05)
    assert estimate(0, 0, Noise(0, 2)) == Case(0, 1, 1)


def test_opposite_effects_contradict(random):
    opposite = {"accuracy": -EFFECTS["accuracy"], "disparity": EFFECTS["disparity"] * -1, "tilt": -0.1}
    claims = list(simulated.classifiers(random, **opposite))
    for words in ("triplet loss alone", "highest accuracy contains", "more accurate", "On FARFace", "shift more"):
        assert named(claims, words).verdict == "contradicted"


def test_a_gap_that_shrinks_is_not_widened(random):
    # Every group's low bands gain, the unseen group's least.
    gaps = 0.04 * np.array([2, -2, 1, -1])[:, None] * (1 - 0.6 * simulated.UNSEEN)
    claims = simulated.verifiers(random, importance=simulated.LOW * (gaps + 0.1 * simulated.BIASED))
    assert named(claims, "widens").verdict == "contradicted"


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_training_choice_needs_three_seeds(random, seeds):
    claims = [
        *simulated.verifiers(random, simulated.REPEATS[: seeds - 1], **BIAS),
        *simulated.classifiers(random, seeds=(seeds,) * 7, **EFFECTS),
    ]
    of_given_models = ("Different frequencies", "African", "Asian", "Low bands matter", "FARFace", "CelebSET")
    for claim in claims:
        if any(words in claim.claim for words in of_given_models):
            assert claim.verdict == "supported"
        else:
            assert claim.verdict == "inconclusive"
            assert "fewer than 3 seeds" in claim.evidence
            assert "nan" not in claim.evidence


def test_seeds_stand_for_their_own_family_only(random):
    claims = list(simulated.classifiers(random, seeds=(3, 1, 1, 1, 1, 1, 1), accuracy=0.15 * simulated.ARCFACE))
    assert "of 72, with 1 needed" in named(claims, "changes the accuracy").evidence
    assert "fewer than 3 seeds: 20 more" in named(claims, "changes the accuracy").evidence
    assert named(claims, "changes the accuracy").verdict == "supported"
    assert "cannot be told" in named(claims, "are more accurate").evidence


def test_groups_are_found_on_any_data_set_and_a_model_counts_once(random):
    other = {
        kind: table.replace({"group": {"Black": "Old", "Asian": "Young"}})
        for kind, table in simulated.verifier_tables(random, groups=2, dataset="first").items()
    }
    parts = [other, *(simulated.verifier_tables(random, dataset=name, **BIAS) for name in ("second", "third"))]
    tables = {kind: pd.concat([part[kind] for part in parts]) for kind in other}
    claims = list(Verifiers(tables, simulated.LEFT_OUT, simulated.REPEATS).claims())
    for words, count in (("African faces", 7), ("Different frequencies", 7), ("widens", 4), ("on that group.", 4)):
        assert f" of {count}, with" in named(claims, words).evidence
        assert named(claims, words).verdict == "supported"


def test_a_run_without_results_says_what_it_lacks(random):
    kinds = ("metrics", "comparison", "frequency", "band_tests", "band_differences", "shifts")
    tables = {kind: empty(kind) for kind in kinds}
    claims = [*Verifiers(tables, {}).claims(), *classifier_claims(Grid(tables, simulated.DESIGNS, "gender", []))]
    assert all(claim.evidence.startswith("This run has no") for claim in claims)


def test_other_classes_than_genders_leave_the_claims_on_accuracy(random):
    grid = Grid(simulated.classifier_tables(random, **EFFECTS), simulated.DESIGNS, "age", simulated.DATASETS)
    claims = list(classifier_claims(grid))
    assert named(claims, "changes the accuracy").verdict == "supported"
    assert named(claims, "changes the disparity").evidence.startswith("This run has no")
    assert {row["metric"] for row in seed_effects(grid)} == {"accuracy"}


def test_the_seeds_share_of_the_spread_between_losses(random):
    def effects(**planted):
        grid = Grid(simulated.classifier_tables(random, **planted), simulated.DESIGNS, "gender", simulated.DATASETS)
        table = conform(pd.DataFrame(seed_effects(grid)), "seed_effects").to_pandas()
        return table.query("family == 'lbfc' and metric == 'disparity'")

    luck, effect = effects(seeds=(20,) * 7), effects(seeds=(20,) * 7, disparity=0.1 * simulated.ARCFACE)
    assert luck["seed_share"].mean() > 0.9
    assert effect["between_seeds"].mean() == pytest.approx(0.02, rel=0.15)
    assert effect["between_losses"].mean() == pytest.approx(np.hypot(0.1 / 3**0.5, 0.016), rel=0.1)
    assert effect["seed_share"].mean() == pytest.approx(0.07, abs=0.02)
    assert effects(seeds=(1,) * 7)[["between_seeds", "seed_share"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("config.yaml", {"lbfc_b": Stage.FROM_SCRATCH, "vit_m": Stage.FINE_TUNED, "iblip": Stage.FROZEN}),
        ("workflow/studies/replication.yaml", {"lbfc_b+r": Stage.FROM_SCRATCH, "resnet18": Stage.FROZEN}),
    ],
)
def test_families_are_ordered_by_what_they_are(file, stages):
    study = parse_study(yaml.safe_load((Path(__file__).parents[2] / file).read_text()), file)
    designs = {design.name: design for design in Claims.of(Plan(study)).designs}
    assert {name: designs[name].stage for name in stages} == stages
    assert (designs["lbfc_b"].triplet, designs["lbfc_b"].arcface) == (("T",), ("A", "A+T"))
    assert [designs[name].residual for name in ("lbfc_b+2", "lbfc_b+ra")] == [False, True]


def test_the_step_leaves_the_training_set_to_the_seeds_table(tmp_path, random):
    inputs = defaultdict(list)
    for kind, table in simulated.classifier_tables(random, **EFFECTS).items():
        inputs[f"classifier_{kind}"] = [tmp_path / kind]
        storage.write(tmp_path / kind, table.reindex(columns=empty(kind).columns), kind, {})
    outputs = {name: [tmp_path / name, tmp_path / f"{name}.csv"] for name in ("claims", "seed_effects")}
    step = Claims(left_out=(), repeats=(), target="gender", own="farface", designs=simulated.DESIGNS)
    step.run(Job("claims", step.code(), {}, inputs, outputs, tmp_path))
    claims = list(storage.read(tmp_path / "claims").itertuples())
    assert named(claims, "CelebSET").verdict == "supported"
    assert named(claims, "FARFace").evidence.startswith("This run has no results on FARFace")
    assert tuple(storage.read(tmp_path / "seed_effects")["dataset"].unique()) == simulated.DATASETS


def test_a_shifts_error_counts_people_and_not_their_photos(tmp_path, random):
    person, own = np.arange(800) // 20, random.uniform(1, 2, 40)
    face = np.arange(len(person))
    gender = np.array(["female", "male"])[person % 2]
    chances = storage.vectors(np.eye(2)[person % 2])
    frames = {
        "faces": {"path": face.astype(str), "identity": person.astype(str), "gender": gender},
        "crops": {"status": "ok", "reason": "", "photo": face, "repair": "", "faces": 1},
        "predictions": {"model": "net/T", "seed": 0, "face": face, "probabilities": chances}
        | dict.fromkeys(("shift", "aligned_shift"), own[person].astype(np.float32)),
    }
    for kind, columns in frames.items():
        storage.write(tmp_path / kind, pd.DataFrame(columns), kind, {})
    files = {"faces": [tmp_path / "faces"], "crops": [tmp_path / "crops"], "outputs": [tmp_path / "predictions"]}
    runs = [Run(model="net/T", seed=0)]
    results = Results(["gender"], Statistics(resamples=100), runs, files | {"split": []}, "gender", ["female", "male"])
    errors = ClassificationAudit().measure(results)["shifts"]["standard_error"]
    assert errors.tolist() == pytest.approx([own[side::2].std(ddof=1) / 20**0.5 for side in (0, 1)], rel=1e-4)


def stored(rows, kind):
    return conform(pd.DataFrame(rows, columns=empty(kind).columns), kind).to_pandas()


def planted():
    """The large model is better and fairer, both favour men on FARFace and women on CelebSET, and men shift more."""
    metrics, shifts = [], []
    for name, loss, (dataset, sign) in product(FAMILIES, ("CE", "A"), (("farface", 1), ("celebset", -1))):
        run = {"model": f"{name}/{loss}", "seed": 0, "dataset": dataset}
        accuracy, disparity = (0.8, 0.1 * sign) if name == "small" else (0.9, 0.04 * sign)
        accuracy += 0.01 * sign * (loss == "A")
        for by, metric, value in (("all", "accuracy", accuracy), ("gender", "disparity", disparity)):
            metrics.append(
                run
                | {
                    "by": by,
                    "group": "all",
                    "metric": metric,
                    "value": value,
                    "low": value - 0.01,
                    "high": value + 0.01,
                }
            )
        for group, shift in (("female", 3), ("male", 4)) if loss == "A" else ():
            shifts.append(
                run
                | {"reference": f"{name}/CE", "group": group, "shift": shift, "aligned_shift": 1, "standard_error": 0.1}
            )
    return stored(metrics, "metrics"), stored(shifts, "shifts")


def test_the_pick_on_validation_data_stands_beside_the_pick_on_test_data():
    recipes = pd.DataFrame(
        {"model": ["small/CE", "small/A", "large/CE", "large/A"], "validation_accuracy": [0.9, 0.8, 0.8, 0.9]}
    )
    best, _ = Tables(*planted(), empty("groups"), recipes, "gender", "adience").named("best_loss")
    assert best.iloc[0].tolist() == ["small", "farface", "CE", pytest.approx(80), "A", pytest.approx(81)]
    assert best.iloc[3].tolist() == ["large", "celebset", "A", pytest.approx(89), "CE", pytest.approx(90)]
