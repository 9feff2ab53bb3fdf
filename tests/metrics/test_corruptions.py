from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.further.corruptions import corrupted_scores, linked, truths
from benchmarks.populations import THRESHOLD
from faceaudit import storage
from faceaudit.audits.corruptions import CorruptionsAudit
from faceaudit.explain.conditions import CLEAN, CONDITIONS
from faceaudit.gate.decision import FAILED, decide
from faceaudit.metrics import Statistics
from faceaudit.metrics.findings import Key, metrics_table
from faceaudit.metrics.further.blur import blur_link
from faceaudit.metrics.further.corruptions import LOST, Robustness
from faceaudit.report.corruptions import blur_findings, findings
from faceaudit.report.figures.corruptions import rejections
from faceaudit.report.runs import records
from tests.golden import audits
from tests.golden.corruptions import stored

STATISTICS = Statistics(resamples=200)


def audit(pairs, scores, conditions=18):
    robustness = Robustness(pairs, ["group"], STATISTICS, THRESHOLD, None)
    return robustness.judge(robustness.measure(scores), conditions)


def of_groups(found, metric=LOST):
    return [found[Key("group", group, metric)] for group in ("g0", "g1")]


def verdicts(found):
    return [finding.verdict.name for finding in of_groups(found)]


def test_rates_and_changes_equal_plain_counts_with_failures_as_rejections():
    pairs, scores = corrupted_scores(0, "fragile")
    pairs.loc[::50, "score"], scores = np.nan, np.where(pairs.index % 50, scores, np.nan)
    scores[1::70] = np.nan  # The model fails on a corrupted face.
    found, own = audit(pairs, scores), pairs.assign(now=scores).query("group == 'g0'")
    genuine, impostor = own[own["genuine"]], own[~own["genuine"]].dropna(subset="score")
    assert of_groups(found, "fnmr")[0].errors == len(genuine) - (genuine["now"] >= 0).sum()
    assert "no output" in of_groups(found, "fnmr")[0].note
    for metric, rows, sign in (("fnmr_change", genuine, -1), ("fmr_change", impostor, 1)):
        change = sign * ((rows["now"] >= 0).mean() - (rows["score"] >= 0).mean())
        assert of_groups(found, metric)[0].value == pytest.approx(change)


def test_a_fragile_group_exceeds_at_its_true_rate():
    found = audit(*corrupted_scores(1, "fragile", 2000))
    assert verdicts(found) == ["exceeds", "within"]
    assert of_groups(found)[0].value == pytest.approx(truths("fragile")[LOST, "g0"], abs=0.02)


def test_a_gap_on_clean_photos_is_no_fragility_though_it_makes_a_group_lose_more():
    found = audit(*corrupted_scores(2, "clean gap", 8000))
    weak, strong = of_groups(found, "fnmr_change")
    assert weak.low > 2 * strong.high
    assert verdicts(found) == ["within", "within"]


@pytest.mark.parametrize(("planted", "kept", "note"), [("all fail", 0, "Most matches"), ("fragile", 1, "No group")])
def test_no_verdict_where_everybody_fails_or_nobody(planted, kept, note):
    pairs, scores = corrupted_scores(3, planted)
    found = audit(pairs, pairs["score"].to_numpy() if kept else scores)
    assert verdicts(found) == [None, None]
    assert note in of_groups(found)[0].note


def test_a_group_that_in_fact_loses_fewer_matches_does_not_exceed():
    pairs, scores = corrupted_scores(4, "fragile", 1000)
    head_start = 3.0 * (pairs["genuine"] & (pairs["group"] == "g0")).to_numpy()
    found = audit(pairs.assign(score=pairs["score"] + head_start), scores + 0.8 * head_start)
    assert of_groups(found)[0].low > 1.25 * of_groups(found)[1].high
    assert verdicts(found)[0] is None


def test_the_conditions_share_the_chance_of_a_wrong_verdict():
    cases = [corrupted_scores(seed, "fragile", 25) for seed in range(10)]
    alone, shared = (sum("exceeds" in verdicts(audit(*case, count)) for case in cases) for count in (1, 18))
    assert shared < alone


def sentences(planted):
    pairs, scores = corrupted_scores(5, planted, 400)
    robustness = Robustness(pairs, ["group"], STATISTICS, THRESHOLD, None)
    harmed, spared = (robustness.judge(robustness.measure(own), 18) for own in (scores, pairs["score"].to_numpy()))
    found = {CLEAN: robustness.clean} | {key: harmed if key[0] == "blur" else spared for key in CONDITIONS}
    tables = (metrics_table({"net": own}).assign(corruption=key[0], severity=key[1]) for key, own in found.items())
    return list(findings("net", records(pd.concat(tables).assign(seed=None)), 10_000, 0.25))


def test_the_findings_are_few_and_name_the_group_the_corruption_and_the_sample():
    overall, false_matches, worst = sentences("fragile")
    assert "false matches of net rise" in false_matches.text
    assert "blur" in overall.text
    assert "a sample of 4,797 of the 10,000" in overall.text
    assert (worst.verdict, worst.lead, len(worst.rows)) == ("exceeds", True, 3)
    assert worst.text.startswith("For g0 (by group), mild blur")
    assert not {"exceeds", "within"} & {sentence.verdict for sentence in sentences("all fail")}


def test_a_link_with_fine_detail_is_found_only_where_it_is_planted():
    assert linked(0.4, 0) == (True, True)
    assert linked(0, 0) == (True, False)


def test_a_difference_between_groups_is_no_correlation_within_them():
    pairs = corrupted_scores(6, "fragile")[0]
    first, noise = (pairs["group"] == "g0").to_numpy(), np.random.default_rng(0).normal(0, 0.03, (2, len(pairs)))
    blurred = pairs["score"].to_numpy() - 0.1 * first - noise[1]
    found = blur_link(pairs, 0.4 + 0.1 * first + noise[0], blurred, ["group"], STATISTICS)
    [sentence] = blur_findings("net", records(metrics_table({"net": found}).assign(seed=None)))
    assert "are not shown to lose more" in sentence.text
    assert "g0 relies clearly most on it, and g0 loses clearly most. With 2 groups" in sentence.text


def measured(**statistics):
    """Return the tables of both audits, in which the west has the lowest clean scores and the south is fragile."""
    for name in ("verification", "corruptions"):
        audits.measure(name, "verification", stored(), audits.VERIFIERS[:1], statistics=statistics)
    return {file.stem: storage.read(file) for file in Path("out").glob("*.parquet")}


def test_the_gate_and_the_figure_name_the_fragile_group_and_not_the_weak_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = measured()
    table = tables["corruptions"]
    clean = table.query("corruption == 'none'").merge(
        tables["metrics"], on=["by", "group", "metric", "operating_point"]
    )
    genuine = clean.query("metric == 'fnmr'")
    assert (genuine["errors_x"] - genuine["errors_y"]).tolist() == (genuine["total_x"] - genuine["total_y"]).tolist()
    exceeding = table.query("verdict == 'exceeds'")
    assert set(exceeding["group"]) == {"south"}

    panels = rejections(table, table[["by", "group"]].query("group != 'all'"), "region").axes
    rings = [line for panel in panels for line in panel.lines if line.get_markerfacecolor() == "none"]
    assert sum(len(line.get_xdata()) for line in rings) == len(exceeding)

    Path("out").rename("tables")
    storage.write(Path("tables/inputs.parquet"), storage.empty("inputs"), "inputs", {})
    decision = decide(tmp_path)
    assert decision.status == FAILED
    lines = decision.failures["the gaps between groups"]
    assert sum("matches lost for `south`" in line and "corruption" in line for line in lines) == len(exceeding)


def test_a_broken_set_up_gets_no_verdicts_and_no_findings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = measured(threshold=-1)
    assert len(tables["setup"])
    assert tables["corruptions"]["verdict"].isna().all()
    assert not list(CorruptionsAudit().findings(tables, STATISTICS))
