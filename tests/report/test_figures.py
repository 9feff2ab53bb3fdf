import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.colors import to_hex
from matplotlib.ft2font import FT2Font

from faceaudit.report.colours import colours
from faceaudit.report.figures import classification, frequency, grid, labels, style, training, verification
from faceaudit.report.page import Picture

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["$1 or $2", "_other", "female"]
GROUPS = pd.DataFrame({"by": "kind", "group": ["Absent", *NAMES]})


def table(**levels):
    return pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)


def texts(labels):
    return [label.get_text() for label in labels]


def cross_group(names, values):
    rates = table(model=["m"], by=["kind"], group_a=names, group_b=names).assign(value=values)
    return verification.cross_group(rates, GROUPS, "kind")


def grid_metrics(disparities):
    """Return the metrics of equally accurate models, each with a disparity that is known to 2 points."""
    rows = []
    for model, value in disparities.items():
        rows.append((model, "all", "all", "accuracy", 0.9))
        rows.append((model, "gender", "all", "disparity", value))
        rows += [(model, "gender", group, "accuracy", 0.9) for group in ("female", "male")]
    metrics = pd.DataFrame(rows, columns=["model", "by", "group", "metric", "value"])
    return metrics.assign(dataset="d", low=metrics["value"] - 0.02, high=metrics["value"] + 0.02)


def test_a_heat_map_holds_the_values_and_leaves_missing_ones_empty():
    [panel] = cross_group(["b", "a"], [0.25, np.nan, 0, 0.5]).axes
    assert panel.collections[0].get_array().tolist() == [[0.25, None], [0, 0.5]]
    cells = {text.get_position(): text.get_text() for text in panel.texts}
    assert cells == {(0.5, 0.5): "25.0%", (0.5, 1.5): "0%", (1.5, 1.5): "50.0%"}
    assert texts(panel.get_xticklabels()) == texts(panel.get_yticklabels()) == ["b", "a"]


@pytest.mark.parametrize("values", [np.nan, np.where(np.eye(3), 0.1, np.nan).ravel()])
def test_a_heat_map_with_no_more_than_a_diagonal_is_not_drawn(values):
    figure = cross_group(NAMES, values)
    assert not figure.axes
    assert figure.get_label() == "There are no pairs across two groups."


def saved_key(figure, folder, title="Title"):
    """Save a figure, which warns of any missing glyph, and return the key that the report would show."""
    style.save(figure, title, None, folder / "f.png", folder / "f.pdf")
    return Picture("f", title, "", (folder / "f.png").read_bytes()).comment["key"]


def test_long_names_stay_short_and_distinct(tmp_path):
    names = [
        f"Recruited at the clinic in the {side} during wave {wave} of the survey"
        for side in ("north", "south")
        for wave in "12"
    ]
    figure = cross_group(names, 0.1)
    shown = texts(figure.axes[0].get_yticklabels())
    assert len(set(shown)) == 4 and max(map(len, shown)) <= 28
    key = saved_key(figure, tmp_path)
    assert [key[label] for label in shown] == names


def test_letters_that_no_font_has_become_numbers_with_a_key(tmp_path):
    names = ["\U0010fff0 one", "\U0010fff1", "Zoë"]
    figure = cross_group(names, 0.1)
    assert texts(figure.axes[0].get_yticklabels()) == ["#1", "#2", "Zoë"]
    assert saved_key(figure, tmp_path, "By \U0010fff2") == {"#1": names[0], "#2": names[1], "#3": "\U0010fff2"}


def test_an_installed_font_draws_what_the_usual_one_lacks(tmp_path, monkeypatch):
    stix = FT2Font(font_manager.findfont("STIXGeneral"))  # It comes with matplotlib.
    monkeypatch.setattr(labels, "_installed", lambda: [stix])
    letter = chr(max(letter for letter in set(stix.get_charmap()) - labels._letters() if chr(letter).isalpha()))
    figure = cross_group([letter, "b"], 0.1)
    assert texts(figure.axes[0].get_yticklabels()) == [letter, "b"]
    assert saved_key(figure, tmp_path) == {}


def test_a_confusion_matrix_shows_each_labels_shares_with_its_failures():
    rows = [("a", "a", 6), ("a", "b", 3), ("a", None, 1), ("b", "b", 5)]
    counts = pd.DataFrame(rows, columns=["label", "prediction", "count"]).assign(model="m", seed=np.nan, by="all")
    [panel] = classification.confusion(counts, GROUPS, []).axes
    assert panel.collections[0].get_array().tolist() == [[0.6, 0.3, 0.1], [0, 1, 0]]
    assert texts(panel.get_xticklabels()) == ["a", "b", "(failed)"]


def test_a_heat_map_too_wide_for_numbers_has_a_colour_bar():
    panel, bar = cross_group(list("abcdefghijklmnopqrst"), 0.5).axes
    assert not panel.texts
    assert "50.0%" in texts(bar.get_yticklabels())


def test_a_sure_disparity_is_bold_even_after_an_empty_cell():
    metrics = grid_metrics({"b/T": 0.01, "a/CE": -0.05, "a/T": 0.015})
    [panel] = grid.disparity(metrics, "gender", [("", ["a", "b"])]).axes
    weights = {text.get_text(): text.get_fontweight() for text in panel.texts}
    assert weights == {"+1.0": "normal", "+1.5": "normal", "-5.0": "bold"}
    assert texts(panel.get_xticklabels()) == ["T", "CE"]


def test_equal_results_do_not_hide_each_other():
    metrics = grid_metrics({"a/CE": 0.1, "a/T": 0.1, "b/T": 0.1, "b/CE": 0.1})
    [panel] = grid.tradeoff(metrics, "gender", [("", ["a", "b"])]).axes
    sizes = [size for points in panel.collections for size in points.get_sizes()]
    assert sizes[0] == sizes[1] > sizes[2] == sizes[3]


def test_the_trade_offs_panels_have_common_axes():
    metrics = grid_metrics({"a/CE": 0.02, "b/CE": 0.3})
    metrics.loc[0, "value"] = 0.6
    one, other = grid.tradeoff(metrics, "gender", [("a", ["a"]), ("b", ["b"])]).axes
    assert one.axis() == other.axis()
    assert one.viewLim.contains(60, 2)
    assert one.viewLim.contains(90, 30)


@pytest.mark.parametrize(("before", "points"), [(0.5, [[0, 80]]), (0, [])])
def test_a_change_is_relative_to_the_first_loss(before, points):
    metrics = grid_metrics({"a/CE": 0, "a/T": 0})
    metrics.loc[(metrics["model"] == "a/CE") & (metrics["group"] == "female"), "value"] = before
    [panel] = grid.change(metrics, "gender", [("a", ["a"])]).axes
    assert [point for dots in panel.collections for point in dots.get_offsets().round(6).tolist()] == points


@pytest.mark.parametrize("columns", [2, 3, 4])
def test_a_long_title_stays_over_its_panel(columns):
    figure, axes = style.panels(
        ["vit_base_patch16_224_frozen, without_east_asian"] * columns, columns=columns, height=2
    )
    figure.draw_without_rendering()
    for panel in axes:
        assert panel._left_title.get_window_extent().x1 <= panel.bbox.x1


def test_an_architecture_with_one_loss_has_no_change():
    metrics = grid_metrics({"a/CE": 0.1, "a/T": 0.1, "b/CE": 0.1})
    figure = grid.change(metrics, "gender", [("a", ["a"]), ("b", ["b"])])
    assert [len(panel.collections) for panel in figure.axes] == [1, 0]
    assert not grid.change(metrics, "gender", [("b", ["b"])]).axes[0].collections


def test_a_group_has_one_colour_in_lines_bars_legends_and_tables():
    means = table(model=["m"], by=["kind"], pairs=["all"], band=[1], group=NAMES)
    means = means.assign(importance=[0.1, 0.2, 0.3], low=0.0, high=0.4)
    tests = means.assign(significant=[False, False, True])
    lines = frequency.nominal(means, GROUPS, "kind", ["m"], 4)
    bars = frequency.importance(means, tests, GROUPS, "kind", ["m"], 4, [])
    expected = [colours(GROUPS["group"])[name] for name in NAMES]
    assert [line.get_color() for line in lines.axes[0].lines] == expected
    assert [to_hex(bar.get_facecolor()) for bar in bars.axes[0].patches] == expected
    assert [handle.get_color() for handle in bars.legends[0].legend_handles] == expected
    assert texts(bars.legends[0].texts) == NAMES
    assert not any(text.get_parse_math() for text in bars.legends[0].texts)
    [star] = bars.axes[0].texts
    assert star.get_position() == pytest.approx((bars.axes[0].patches[2].get_center()[0], 0.4))


def test_twenty_groups_have_twenty_colours():
    assert len(set(colours(map(str, range(20))).values())) == 20


def test_seeds_are_drawn_apart_and_not_averaged():
    runs = table(model=["a/CE"], seed=[0, 1], epoch=[1, 2]).assign(loss=[4, 3, 2, 1], validation_accuracy=np.nan)
    loss, accuracy = training.curves(runs).axes
    assert [list(line.get_ydata()) for line in loss.lines] == [[4, 3], [2, 1]]
    assert not accuracy.lines


def test_a_saved_figure_is_reproducible_and_leaves_nothing_open(tmp_path):
    for name in "ab":
        style.save(cross_group(NAMES, 0.1), "Title", None, tmp_path / f"{name}.png", tmp_path / f"{name}.pdf")
    assert (tmp_path / "a.pdf").read_bytes() == (tmp_path / "b.pdf").read_bytes()
    assert not pyplot.get_fignums()
