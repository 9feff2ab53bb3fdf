"""Put the results under corruptions into a few sentences, and into tables with a row for each condition."""

from collections.abc import Iterator, Mapping, Sequence

from faceaudit.explain.conditions import CLEAN, CONDITIONS, CORRUPTIONS, SEVERITIES, condition_words
from faceaudit.metrics.further.corruptions import LOST, NO_SCORE
from faceaudit.metrics.uncertainty.verdicts import EXCEEDS, FEWEST_PEOPLE, TOO_LITTLE_DATA, WITHIN
from faceaudit.report.runs import Row, Run
from faceaudit.report.sections import Cell, Table
from faceaudit.report.wording import Sentence, listed, percent, times

_ADVICE = "Keep out the kind of photo under which a group loses more, or compare other models under it."


class _Rates:
    """One model's rows, to be looked up from any other row."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = {(*_condition(row), row["by"], row["group"], row["metric"]): row for row in rows}

    def beside(self, row: Row, metric: str, condition: tuple[str, int] | None = None) -> Row:
        """Return another metric of the same group, under the same condition or another."""
        return self._rows[(*(condition or _condition(row)), row["by"], row["group"], metric)]

    def change(self, row: Row, metric: str) -> str:
        """Return a rate when clean and under the row's condition."""
        before, after = (percent(self.beside(row, metric, condition)["value"]) for condition in (CLEAN, None))
        return f"from {before} to {after}"


def _condition(row: Row) -> tuple[str, int]:
    return row["corruption"], row["severity"]


def _words(row: Row) -> str:
    return condition_words(*_condition(row))


def findings(name: str, rows: Sequence[Row], pairs: int, tolerance: float) -> Iterator[Sentence]:
    """Yield what costs one model most, and who loses most in each grouping. The whole set has so many genuine pairs."""
    rates, overall = _Rates(rows), [row for row in rows if row["by"] == "all" and row["value"] is not None]
    if changes := [row for row in overall if row["metric"] == "fnmr_change"]:
        yield _overall(name, rates, changes, pairs)
    if rises := [row for row in overall if row["metric"] == "fmr_change" and row["low"] > 0]:
        row = max(rises, key=lambda row: row["value"])
        yield Sentence(f"With {_words(row)}, the false matches of {name} rise {rates.change(row, 'fmr')}.", rows=[row])
    if failed := [row for row in overall if row["metric"] == "fnmr" and NO_SCORE in (row["note"] or "")]:
        text = f"With {listed(map(_words, failed), 3)}, {name} gives some faces no output. They count as rejected."
        yield Sentence(text, rows=failed)
    for by in dict.fromkeys(row["by"] for row in rows if row["verdict"]):
        yield from _grouping(name, rates, [row for row in rows if row["by"] == by and row["verdict"]], tolerance)


def _overall(name: str, rates: _Rates, changes: Sequence[Row], pairs: int) -> Sentence:
    worst, used = max(changes, key=lambda row: row["value"]), rates.beside(changes[0], "fnmr")["total"]
    harmful = {row["corruption"] for row in changes if row["low"] > 0}
    text = f"No corruption clearly raises the false rejections of {name}."
    if harmful:
        text = f"{name} suffers most from {_words(worst)}: its false rejections go {rates.change(worst, 'fnmr')}."
        if harmless := [kind.words for key, kind in CORRUPTIONS.items() if key not in harmful]:
            text += f" They do not clearly rise with {listed(harmless, word='or')}."
    text += f" This is on a sample of {used:,} of the {pairs:,} genuine pairs." * (used < pairs)
    return Sentence(text, rows=[worst], lead=True, weight=1)


def _grouping(name: str, rates: _Rates, judged: Sequence[Row], tolerance: float) -> Iterator[Sentence]:
    """Yield a sentence on each group that exceeds the tolerance or, if none does, one on the grouping."""

    def loses(row: Row) -> str:
        ratio = times(row["ratio"], row["ratio_low"], row["ratio_high"], f"as many as for {row['reference_group']}")
        return (
            f"For {row['group']} (by {row['by']}), {_words(row)} takes the false rejections of {name} "
            f"{rates.change(row, 'fnmr')}. From equal clean scores, the matches lost are {ratio}."
        )

    judged = sorted(judged, key=lambda row: -(row["ratio_low"] or 0))
    exceeding = [row for row in judged if row["verdict"] == EXCEEDS]
    for group in dict.fromkeys(row["group"] for row in exceeding):
        worst, *others = own = [row for row in exceeding if row["group"] == group]
        also = f" It also exceeds the tolerance with {listed(map(_words, others), 3)}." * bool(others)
        yield Sentence(loses(worst) + also, EXCEEDS, "groups", own, True, worst["ratio_low"], _ADVICE)
    if exceeding:
        return
    lead, undecided = f"By {judged[0]['by']}, under {name},", [row for row in judged if row["verdict"] != WITHIN]
    if not undecided:
        text = f"{lead} no group loses over {1 + tolerance:g} times as many matches as another, from equal clean "
        text += "scores, in any condition that can be judged."
        yield Sentence(text, WITHIN, "groups", judged, True)
    elif ((row := undecided[0])["ratio_low"] or 0) > 1:
        chance = f"Among {len(CONDITIONS)} conditions, this may be chance."
        text = f"{loses(row)} {'The gap is real, but not sure to exceed the tolerance.' if row['differs'] else chance}"
        yield Sentence(text, TOO_LITTLE_DATA, "groups", [row], True, row["ratio_low"])
    else:
        text = f"{lead} there is too little data to tell whether corrupted photos cost one group more than another."
        yield Sentence(text, TOO_LITTLE_DATA, "groups", [row])


def condition_table(runs: Mapping[str, Sequence[Row]], by: str, metric: str, title: str) -> Table:
    """Return one metric with a row for each model and condition, a column for each group, and any paired change."""
    shown = {name: [row for row in rows if (row["by"], row["metric"]) == (by, metric)] for name, rows in runs.items()}
    groups = list(dict.fromkeys(row["group"] for rows in shown.values() for row in rows))
    headings = ["All groups" if group == "all" else group for group in groups]
    table = Table(title, ["Model"] * (len(runs) > 1) + ["Corruption", *headings], folded=True)
    for name, rows in shown.items():
        rates, lines = _Rates(runs[name]), dict[tuple[str, int], list[Cell]]()
        for row in rows:
            cell = table.finding(row)
            if (
                metric != LOST
                and row["severity"]
                and (change := rates.beside(row, f"{metric}_change"))["low"] is not None
            ):
                value, low, high = (f"{100 * change[column]:+z.3g}" for column in ("value", "low", "high"))
                cell.details.append(f"{value} points ({low} to {high})")
            lines.setdefault(_condition(row), []).append(cell)
        for (corruption, severity), cells in lines.items():
            first = Cell(CORRUPTIONS[corruption].words, [SEVERITIES[severity - 1]]) if severity else Cell("none")
            table.rows.append([Cell(name)] * (len(runs) > 1) + [first, *cells])
    return table


def blur_findings(name: str, rows: Sequence[Row]) -> Iterator[Sentence]:
    """Yield for each grouping whether reliance on fine detail goes with the loss under blur, in and between groups."""
    run = Run(name, rows)
    for by in dict.fromkeys(row["by"] for row in rows if row["by"] != "all"):
        link, text = run.row("blur_correlation", by), f"By {by}, under {name}, "
        if not link or link["low"] is None:
            yield Sentence(f"{text}too few genuine pairs were both explained and blurred to relate the two.")
            continue
        how = "lose more" if link["low"] > 0 else "lose less" if link["high"] < 0 else "are not shown to lose more"
        text += f"the pairs of a group that rely more on fine detail {how} under blur "
        text += "(correlation {value:z.2f}, {low:z.2f} to {high:z.2f}).".format_map(link)
        details, drops = (
            [
                row
                for row in rows
                if (row["by"], row["metric"]) == (by, metric)
                and row["group"] != "all"
                and row["total"] >= FEWEST_PEOPLE
            ]
            for metric in ("fine_detail", "blur_drop")
        )
        if len(details) > 1:
            relies, loses = _clearly_highest(details), _clearly_highest(drops)
            text += f" {relies or 'No group'} relies clearly most on it, and {loses or 'no group'} loses clearly most."
            text += f" With {len(details)} groups, that may be a coincidence." * bool(relies and relies == loses)
        yield Sentence(text, rows=[link, *details, *drops])


def _clearly_highest(rows: Sequence[Row]) -> str | None:
    """Return the group with the highest value, if its interval lies above the lowest one's."""
    rows = sorted((row for row in rows if row["low"] is not None), key=lambda row: row["value"])
    return rows[-1]["group"] if rows and rows[-1]["low"] > rows[0]["high"] else None
