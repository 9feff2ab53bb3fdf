"""Gather what the audits found into the summary, from which the first screen and the terminal are drawn."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, NamedTuple

import pandas as pd

from faceaudit.metrics.uncertainty.comparisons import BETTER, UNDECIDED, WORSE
from faceaudit.metrics.uncertainty.verdicts import EXCEEDS, TOO_LITTLE_DATA, WITHIN
from faceaudit.report.comparisons import MIXED
from faceaudit.report.runs import records
from faceaudit.report.wording import Sentence, listed

FORMAT = 1
BROKEN, NO_VERDICT = "broken", "no verdict"
_ON_GROUPS = (EXCEEDS, TOO_LITTLE_DATA, WITHIN)
_WORST_FIRST = (EXCEEDS, WORSE, MIXED, TOO_LITTLE_DATA, BETTER, UNDECIDED, WITHIN)
_ROWS = {"overall": ("Overall", 3), "groups": ("Worst off", 3), "comparison": ("Compared", 2), "remark": ("Also", 2)}
"""The first screen's heading for each topic, and about how many lines it has room for."""
_MOST_STEPS = 3
_NOT_RESULTS = ("dataset", "task", "note", "independent")
_ANYWAY = {
    False: "Until then it gets no verdict, unless you add --audit-anyway (in a study, statistics.audit_anyway).",
    True: "It was audited anyway, as asked, so its verdicts describe this set-up and not the model.",
}

Entry = dict[str, Any]


class Lead(NamedTuple):
    """A line for the first screen, the model, group or data set that it is about, and its place."""

    line: Entry
    about: str
    order: tuple[int, ...] = ()


@dataclass(frozen=True)
class Audited:
    """One task on one data set.

    Attributes:
        metrics, headcounts: Its rows of the main table of the task's own audit, and of `headcounts`.
        sentences: What each audit found, by its name. The task's own comes first.
    """

    task: str
    dataset: str
    title: str
    by: Sequence[str]
    metrics: pd.DataFrame
    headcounts: pd.DataFrame
    sentences: Mapping[str, Sequence[Sentence]]


def summarise(
    audited: Sequence[Audited],
    setup: pd.DataFrame,
    *,
    title: str,
    caveat: str | None,
    date: str | None,
    tolerance: float,
) -> Entry:
    """Return the content of summary.json, as docs/outputs.md describes it."""
    found = [
        (part, audit, sentence)
        for part in audited
        for audit, own in part.sentences.items()
        for sentence in _led(own, several=len(audited) > 1)
    ]
    found.sort(key=lambda item: _rank(item[2]))
    entries = [(sentence.topic, _entry(part, audit, sentence)) for part, audit, sentence in found]
    faults = [
        fault | {"text": "The set-up of {model} on {dataset} is broken. {problem}".format_map(fault)}
        for fault in records(setup)
    ]
    judged = [entry for _, entry in entries if entry["verdict"] in _ON_GROUPS]
    rates = {
        (entry["task"], entry["dataset"], entry["audit"], *row.values()): row
        for entry in judged
        for row in entry["rows"]
    }
    counts = Counter(row.get("verdict") for row in rates.values())
    verdict = judged[0]["verdict"] if judged else NO_VERDICT
    covered, broken = list(map(_covered, audited)), _fault_lines(faults)
    leads = _leads(found, several=len(audited) > 1, crowded=bool(broken))
    return {
        "format": FORMAT,
        "faceaudit": version("faceaudit"),
        "title": title,
        "caveat": caveat,
        "date": date,
        "tolerance": tolerance,
        "audited": covered,
        "verdict": BROKEN if faults else verdict,
        "verdicts": {name: counts[name] for name in _ON_GROUPS},
        "headline": _headline(verdict, rates.values(), faults, covered),
        "tally": _tally(counts, tolerance),
        "brief": [
            {"heading": heading, "lines": lines}
            for heading, lines in {
                "Audited": [_line(_scope(covered, date))],
                "Broken": _capped(broken, 2 if len(broken) <= 3 else 1),
                **{heading: leads.pop(heading) for heading, _ in _ROWS.values()},
                "Next": _next_steps([sentence for _, _, sentence in found], faults),
                **leads,
            }.items()
            if lines
        ],
        "overall": [entry for topic, entry in entries if topic == "overall"],
        "findings": [entry for topic, entry in entries if topic in ("groups", "remark")],
        "comparisons": [entry for topic, entry in entries if topic == "comparison"],
        "faults": faults,
    }


def _rank(sentence: Sentence) -> tuple[int, float]:
    return (*_WORST_FIRST, sentence.verdict).index(sentence.verdict), -sentence.weight


def _led(sentences: Sequence[Sentence], *, several: bool) -> list[Sentence]:
    """Return an audit's sentences, with at least one for the first screen. Among `several` audits, one is overall."""
    if several:
        first = next((sentence for sentence in sentences if sentence.topic == "overall"), None)
        sentences = [replace(one, lead=one is first) if one.topic == "overall" else one for one in sentences]
    if any(sentence.lead for sentence in sentences):
        return list(sentences)
    worst = min(sentences, key=_rank, default=None)
    return [replace(sentence, lead=sentence is worst) for sentence in sentences]


def _entry(part: Audited, audit: str, sentence: Sentence) -> Entry:
    rows = [{name: value for name, value in row.items() if name not in _NOT_RESULTS} for row in sentence.rows]
    place = {"task": part.task, "dataset": part.dataset, "audit": audit}
    return place | _line(sentence.text, sentence.verdict) | {"rows": rows}


def _line(text: str, verdict: str = "") -> Entry:
    return {"text": text, "verdict": verdict or None}


def _covered(part: Audited) -> Entry:
    """Return the models and the size of one audit. Where the models' sizes differ, it is the largest."""
    totals = part.metrics[part.metrics["by"] == "all"].groupby("metric")["total"].max().fillna(0)
    sizes = {
        "people": part.headcounts["people"].fillna(0).max() if len(part.headcounts) else 0,
        "faces": totals.get("failure_to_detect", totals.max() if len(totals) else 0),
        "pairs": totals.filter(["fmr_with_failures", "fnmr_with_failures"]).sum(),
    }
    return {
        **{name: getattr(part, name) for name in ("task", "dataset", "title")},
        "models": list(part.metrics["model"].unique()),
        "by": list(part.by),
        **{name: int(size) or None for name, size in sizes.items()},
        "independent": bool(part.metrics["independent"].any()),
    }


def _models(covered: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(model for part in covered for model in part["models"]))


def _scope(covered: Sequence[Entry], date: str | None) -> str:
    """Return what was audited, on which data and when."""
    models = _models(covered)
    who = "Scores" if models == ["scores"] else listed(models) if len(models) <= 6 else f"{len(models)} models"
    sets: dict[str, str] = {}
    for part in covered:
        sizes = ", ".join(f"{part[name]:,} {name}" for name in ("people", "faces", "pairs") if part[name])
        sets.setdefault(part["dataset"], f"{part['dataset']} ({sizes})" if sizes else part["dataset"])
    text = f"{who} on {listed(sets.values(), 6)}, by {listed((by for part in covered for by in part['by']), 6)}"
    text += f", on {date}." if date else "."
    if unknown := listed(part["dataset"] for part in covered if part["independent"]):
        where = f" in {unknown}" * (len(sets) > 1)
        text += (
            f" Identities are missing{where}, so intervals assume independence: if people recur, they are too narrow."
        )
    return text


def _headline(verdict: str, rates: Collection[Entry], faults: Sequence[Entry], covered: Sequence[Entry]) -> str:
    rows = [row for row in rates if row.get("verdict") == EXCEEDS]
    rows = rows or [row for row in rates if row.get("verdict") == TOO_LITTLE_DATA and row.get("differs")]
    names = [row["group"] for row in rows]
    models = _models(covered)
    behind = listed(names, 4 if all(len(name) < 25 for name in names) else 2, "or" if len(models) > 1 else "and")
    behind += f", under {len({row['model'] for row in rows})} of {len(models)} models" * (
        len(models) > 1 and bool(rows)
    )
    text = {
        EXCEEDS: f"Errors are clearly more common for {behind or 'some group'}.",
        TOO_LITTLE_DATA: f"Errors are more common for {behind}; whether beyond the tolerance is undecided."
        if rows
        else "Undecided: there is too little data to tell whether the groups are treated alike.",
        WITHIN: "On these faces, every group is within the tolerance.",
        NO_VERDICT: "Nothing follows about the groups.",
    }[verdict]
    if not faults:
        return text
    broken = f"The set-up of {listed((fault['model'] for fault in faults), 3)} is broken."
    return f"{broken} {text}" if verdict in (EXCEEDS, NO_VERDICT) else broken


def _tally(counts: Counter[Any], tolerance: float) -> str:
    if not counts:
        return ""
    return (
        f"Error rates of groups: {counts[EXCEEDS]:,} beyond the tolerance ({1 + tolerance:g} times the best group's), "
        f"{counts[TOO_LITTLE_DATA]:,} undecided, {counts[WITHIN]:,} within it. Ranges are 95% intervals."
    )


def _fault_lines(faults: Sequence[Entry]) -> list[Lead]:
    models = {f"{fault['text']} {fault['cure']}": fault["model"] for fault in faults}
    return [Lead(_line(text), model) for text, model in models.items()]


def _capped(leads: Sequence[Lead], most: int) -> list[Entry]:
    """Return the first lines and, if there are more than one besides, one that says whom those are about."""
    if len(leads) <= most + 1:
        return [lead.line for lead in leads]
    rest = f"{len(leads) - most} more, on {listed((lead.about for lead in leads[most:]), 4)}: see the findings."
    return [*(lead.line for lead in leads[:most]), _line(rest)]


def _leads(found: Sequence[tuple[Audited, str, Sentence]], *, several: bool, crowded: bool) -> dict[str, list[Entry]]:
    """Return the first screen's rows by heading: the tasks' own audits by topic, then a line for each other audit."""
    rows: dict[str, list[Lead]] = {topic: [] for topic in _ROWS}
    others: dict[str, list[Entry]] = {}
    turns: Counter[tuple[str, ...]] = Counter()
    for part, audit, sentence in found:
        line = _line(f"{part.title}: " * several + sentence.text, sentence.verdict)
        if sentence.lead and audit != next(iter(part.sentences)):
            others.setdefault(audit.capitalize(), [line])
        elif sentence.lead:
            topic = "groups" if sentence.verdict in _ON_GROUPS else sentence.topic
            model = sentence.rows[0].get("model") if sentence.rows and topic != "overall" else None
            # Among equal verdicts, each data set has its turn before any has a second, and so has each of its models.
            keys = (topic, part.title, model or ""), (topic, part.title)
            order = (_rank(sentence)[0], *(turns[key] for key in keys))
            about = (
                sentence.rows[0].get("group")
                if model and topic == "groups" and part.metrics["model"].nunique() == 1
                else model
            )
            rows[topic].append(Lead(line, about or part.dataset, order))
            turns.update(keys)
    less = dict.fromkeys(_ROWS, int(several)) | {"overall": 2 * (several and crowded)}
    return {
        heading: _capped(sorted(rows[topic], key=lambda lead: lead.order), most - less[topic])
        for topic, (heading, most) in _ROWS.items()
    } | others


def _next_steps(sentences: Sequence[Sentence], faults: Sequence[Entry]) -> list[Entry]:
    """Return the advice of the worst sentence of each kind. That for a clean result stands only alone."""
    steps = {"fault": f"Mend the set-up and run again. {_ANYWAY[faults[0]['judged']]}"} if faults else {}
    for sentence in sorted(sentences, key=lambda sentence: sentence.verdict not in (EXCEEDS, TOO_LITTLE_DATA)):
        if sentence.advice and not (sentence.verdict == WITHIN and steps):
            steps.setdefault(sentence.verdict if sentence.topic == "groups" else sentence.topic, sentence.advice)
    return [_line(text) for text in list(dict.fromkeys(steps.values()))[:_MOST_STEPS]]
