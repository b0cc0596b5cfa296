"""The report as a real browser builds it."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ifnoise_jax import audit_labels
from ifnoise_jax.audit.inputs.previews import Previews
from tests.helpers import blobs, feature_columns, flipped, metrics_of, write_table


@pytest.mark.parametrize("classes", [2, 10, 100])
def test_the_page(classes, ifnoise, no_fitting, browser):
    features, truth = blobs(max(240, 20 * classes), classes, width=12, gap=10)
    attack = "</td><script>document.title='ran'</script>"
    notes = [f"{attack} row {row}" for row in range(len(truth))]
    write_table(
        "data.csv",
        {
            **feature_columns(features),
            "note": notes,
            "label": np.char.add("kind ", flipped(truth, 0.15).astype(str)),
        },
    )
    ifnoise("train", "data.csv", "--label", "label", "--encoder", "none", "--out", "run")
    tab = browser.new_page()
    tab.goto(Path("run/report.html").resolve().as_uri())
    page = tab.content()
    assert "<title>Label report: data.csv</title>" in page and "&lt;script&gt;document.title" in page
    flagged = metrics_of("run")["flagged"]
    assert tab.inner_text("#found") == f"{flagged} rows look wrong." and "interval" not in tab.inner_text(
        "body"
    )
    assert shlex.split(tab.inner_text("#command")) == ["ifnoise", "review", str(Path("run").absolute())]
    assert len(re.findall(r"labelled kind \d+: [\d.]+%\"", page)) == classes**2 and not re.search(
        r"(src|href)=\"(?!data:|#)", page
    )
    shown = tab.locator("#errors tbody tr:visible")
    assert tab.locator("#errors tbody tr").count() == flagged and shown.count() == min(flagged, 50)
    pairs = re.findall(r"(\d+) rows labelled <b>kind (\d+)</b> look like <b>kind (\d+)", page)
    assert bool(pairs) == (classes > 2)  # between two classes, the flips are even
    for count, labelled, really in pairs[:2]:
        tab.select_option("#given", label=f"kind {labelled}")
        tab.select_option("#suggested", label=f"kind {really}")
        assert shown.count() == int(count) and (int(labelled) == (int(really) + 1) % classes or classes > 10)
    tab.set_viewport_size({"width": 375, "height": 700})
    assert shown.first.locator("td").last.bounding_box()["width"] > 300
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.filterwarnings("ignore:The features do not predict")
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 999),
    st.integers(2, 5),
    st.sampled_from([1, 3]),
    st.sampled_from([0, 0.1, 0.4]),
    st.lists(st.sampled_from([15, 60, 100]), max_size=2),
    st.sampled_from([0, 0.15]),
)
def test_every_figure_can_be_true_with_the_others(
    tmp_path_factory, no_fitting, seed, classes, annotators, noise, rounds, slips
):
    (features, truth), generator = (
        blobs(150 + seed % 200, classes, gap=3, seed=seed),
        np.random.default_rng(seed),
    )
    votes = {f"a{number}": flipped(truth, noise, seed + number) for number in range(annotators)}
    run = audit_labels(
        pd.DataFrame(features).assign(**votes),
        list(votes),
        task="classes",
        out=tmp_path_factory.mktemp("run"),
    )
    for count in rounds:
        sheet = run.queue[:count]
        said = truth[sheet["id"].astype(int) - 1] + (generator.random(len(sheet)) < slips)
        run.review(sheet.assign(true_label=said % classes))
    metrics, issues, page = run.metrics, run.issues, (run.folder / "report.html").read_text("utf-8")
    doubt, flagged, rows = issues["error_probability"], issues[issues["flagged"]], len(issues)
    assert (
        doubt.between(0.001, 0.999).all()
        and (issues["flagged"] == (issues["given_label"] != issues["suggested_label"])).all()
    )
    assert (metrics["flagged"], metrics["flagged_unreviewed"]) == (len(flagged), (~flagged["reviewed"]).sum())
    for count, label, suggested in re.findall(r"(\d+) rows labelled <b>(\d)</b> look like <b>(\d)", page):
        assert np.sum((flagged["given_label"] == label) & (flagged["suggested_label"] == suggested)) == int(
            count
        )
    # The classes' true sizes are those that the matrix turns into the labels' counts.
    matrix = run.transition_matrix.to_numpy()
    sizes = np.linalg.solve(matrix.T, issues["given_label"].value_counts()[run.classes])
    assert sizes @ (1 - np.diag(matrix)) == pytest.approx(doubt.sum(), abs=0.005 * rows)
    if metrics["wrong_share_interval"] is None:
        assert metrics["estimated_wrong_share"] is None and "interval:" not in page and "<small>" not in page
        return
    (low, high), (fewest, most), left = (
        metrics["wrong_share_interval"],
        metrics["wrong_left_interval"],
        metrics["wrong_left"],
    )
    assert low <= metrics["estimated_wrong_share"] <= high and fewest <= left <= most
    wrong = round(rows * metrics["estimated_wrong_share"])
    assert metrics["found_wrong"] + left == wrong
    # The estimate is never below what was found, though a reviewer who slips leaves some of that in doubt.
    doubted = np.sum(1 - doubt[issues["reviewed"] & issues["flagged"]]) if slips else 0
    assert wrong - doubted - 0.015 * rows <= doubt.sum() <= wrong + 0.015 * rows
    assert metrics["next_round_finds"] <= left and metrics["flagged_unreviewed"] <= 2 * left + 1
    for name, (share, low, high) in metrics["class_wrong_shares"].items():
        own = issues[issues["given_label"] == name]
        assert np.mean(own["reviewed"] & own["flagged"]) - 1e-4 <= low <= share <= high


def test_a_test_set_shows_each_classs_recall(tmp_path, no_fitting):
    features, truth = blobs(300, classes=2)
    table = pd.DataFrame(features).assign(label=np.array(["common", "rare"])[truth])
    missed = table[truth == 0][:2].assign(label="rare")
    run = audit_labels(table, "label", test=pd.concat([table[truth == 0][2:100], missed]), out=tmp_path)
    assert run.metrics["test_accuracy"] == 0.98 and run.metrics["test_recall"] == {"common": 1, "rare": 0}
    assert "<td>rare</td><td>2</td><td><b>0%" in (tmp_path / "report.html").read_text("utf-8")


def test_a_floats_rounding_error_is_not_shown_but_long_ids_are():
    examples = Previews(["a"], {"size": ["0.5699999928474426"], "account": ["12345678901234567"]})
    assert examples.cells_of(0, 2, 50) == [("size", "0.57"), ("account", "12345678901234567")]
