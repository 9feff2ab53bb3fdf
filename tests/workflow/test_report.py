"""The report as a reader meets it: its first screen, a phone, paper, the terminal, and what it gives away."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
import yaml

from faceaudit import storage
from tests.workflow.browser import chromium, first_screen, misfits
from tests.workflow.running import run, table

PEOPLE = np.array([f"Lovelace_{number}" for number in range(300)])
GROUPS = np.array(["Caucasian", "African", "汉族 " + "x" * 60])


def passed_on(results):
    """All the text in the report, the summary and the tables, with that about each Parquet file."""
    texts = [file.read_text() for file in (results / "summary.json", *results.glob("tables/*.csv"))]
    for file in results.glob("tables/*.parquet"):
        texts += [json.dumps(storage.read_provenance(file), ensure_ascii=False), pd.read_parquet(file).to_csv()]
    page = (results / "report.html").read_text().splitlines()
    return "\n".join([*texts, *(line for line in page if not line.startswith("<img"))])


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    """Two systems, of which the old one takes African strangers for one person far more often."""
    folder, random, size = tmp_path_factory.mktemp("Lovelace"), np.random.default_rng(0), 18000
    a, genuine = np.arange(size) % 300, np.arange(size) < 3000
    b = np.where(genuine, a, (a + 3 * random.integers(1, 100, size)) % 300)
    noise = random.normal(0.1 + 0.45 * genuine, 0.1)
    pairs = pd.DataFrame({"genuine": genuine, "identity_a": PEOPLE[a], "identity_b": PEOPLE[b], "group": GROUPS[a % 3]})
    old = pairs.assign(model="old", score=noise + 0.08 * (a % 3 == 1) * ~genuine)
    pd.concat([old, pairs.assign(model="new", score=noise)]).to_csv(folder / "scores.csv", index=False)
    study = {"output": str(folder / "out"), "scores": {"gate": {"path": str(folder / "scores.csv"), "by": ["group"]}}}
    (folder / "study.yaml").write_text(yaml.safe_dump(study | {"statistics": {"fmr": 0.01, "resamples": 200}}))
    started = date.today().isoformat()
    return folder / "out", run(folder, "faceaudit", "run", "study.yaml"), started


def test_the_first_screen_answers_and_the_page_fits_a_phone_and_paper(audit):
    results, _, started = audit
    summary = json.loads((results / "summary.json").read_text(), parse_constant=pytest.fail)
    rates = table(results, "metrics").query("model == 'old' and metric == 'fmr'").set_index(["by", "group"])
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto((results / "report.html").as_uri())
        seen = "\n".join(first_screen(page))
        assert "Errors are clearly more common for African, under 1 of 2 models." in seen
        assert started <= summary["date"] <= date.today().isoformat()
        assert f"old and new on gate (300 people, 18,000 pairs), by group, on {summary['date']}." in seen
        assert f"old wrongly accepts {100 * rates.loc[('all', 'all'), 'value']:.1f}" in seen
        assert f"For African (by group), old mistakes two people for one {int(rates['ratio'].max())}" in seen
        assert "Replace old by new?" in seen
        assert "Do not rely on the model" in seen

        assert not page.locator("table").last.is_visible()
        page.emulate_media(media="print")
        assert page.evaluate("[...document.querySelectorAll('img, table')].every(part => part.checkVisibility())")
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 400, "height": 800})
        assert misfits(page) == []

        once = page.locator(".figures > .aside, .notes li, #measures dd").all_text_contents()
        assert len(once) == len(set(once)) > 20
        assert [
            title.partition(":")[0] for title in page.locator("img").evaluate_all("all => all.map(one => one.alt)")
        ] == [
            "Error rates",
            "Score distributions",
            "Error trade-off",
        ]


def test_the_terminal_says_the_same_and_ends_with_the_report(audit):
    results, said, _ = audit
    summary = json.loads((results / "summary.json").read_text())
    assert all(line["text"] in said for row in summary["brief"] for line in row["lines"])
    assert said.splitlines()[-1] == str(results / "report.html")
    assert len(said.splitlines()) <= 20


def test_no_person_and_no_folder_is_named_unless_asked_for(audit):
    results, _, _ = audit
    assert "Lovelace" not in passed_on(results)
    assert "Lovelace" in (results / "work/inputs/scores-gate.json").read_text()
    study = yaml.safe_load((results.parent / "study.yaml").read_text()) | {"show_paths": True}
    (results.parent / "study.yaml").write_text(yaml.safe_dump(study))
    run(results.parent, "faceaudit", "run", "study.yaml")
    assert table(results, "inputs")["path"].tolist() == [str(results.parent / "scores.csv")]
    assert "Lovelace" in (results / "report.html").read_text()
