"""An answer belongs to the row that was shown."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from PIL import Image

from experiments.papers.made_data import made_images
from ifnoise_jax import audit_labels
from ifnoise_jax.audit.review import teaching
from ifnoise_jax.audit.review.reviews import Reviews
from ifnoise_jax.audit.store.state import load_state
from tests.helpers import blobs, flipped

SEEDS = st.integers(0, 99)


def examples(count, first=0):
    """`x0` tells the test which example a row is. Each has its own true class."""
    features, truth = blobs(count, seed=first)
    table = (
        pd.DataFrame(features.round(4)).add_prefix("x").assign(label=flipped(truth, seed=first), truth=truth)
    )
    return table.assign(ticket=np.arange(first, first + count))


class EditedTable(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.table, self.flags, self.made = Path(tempfile.mkdtemp()), examples(60), {}, 60
        self.answered, self.old_sheets = set(), []
        self.train()

    def teardown(self):
        shutil.rmtree(self.folder)

    def train(self):
        self.table = self.table.reset_index(drop=True)
        self.run = audit_labels(
            self.table.drop(columns="truth"), "label", out=self.folder, overwrite=True, **self.flags
        )
        queue = self.run.queue[:8]
        truth = dict(zip(self.table["x0"], self.table["truth"], strict=True))
        self.old_sheets.append(queue.assign(true_label=[truth[np.float32(cell)] for cell in queue["x0"]]))
        self.check()

    def check(self):
        checked = pd.read_csv(self.folder / "data_checked.csv")
        ids = self.table["ticket"] if "id" in self.flags else self.table.index + 1
        is_reviewed = self.run.issues.set_index("id")["reviewed"][ids.astype(str)].to_numpy()
        present = set(self.table["x0"])
        assert set(self.table["x0"][is_reviewed]) == self.answered & present
        assert (checked["suggested_label"] == self.table["truth"])[is_reviewed].all()
        assert (
            self.run.metrics["unused_answers"] >= len(self.answered - present)
            and not self.run.metrics["disputed"]
        )

    @rule(age=st.integers(1, 3))
    def answer(self, age):
        sheet = self.old_sheets[-min(age, len(self.old_sheets))]
        self.run.review(sheet)
        self.answered |= set(sheet["x0"].astype(np.float32))
        self.check()

    @rule(
        seed=SEEDS,
        edits=st.sets(
            st.sampled_from(["sort", "insert", "delete", "renumber", "add", "ignore", "id"]), min_size=1
        ),
    )
    def edit(self, seed, edits):
        generator, table = np.random.default_rng(seed), self.table
        if "insert" in edits:
            table, self.made = pd.concat([examples(5, self.made), table]), self.made + 5
            table["ticket"] = generator.permutation(len(table))
        if "delete" in edits and len(table) > 40:
            table = table.iloc[np.sort(generator.permutation(len(table))[7:])]
        table = table.sample(frac=1, random_state=seed) if "sort" in edits else table
        table = table.assign(ticket=np.arange(len(table)) + seed % 2) if "renumber" in edits else table
        self.table = table.assign(**{f"extra{seed}": table["x0"] * (seed + 2)}) if "add" in edits else table
        self.table = self.table.assign(
            **{name: self.table["x0"] * (int(name[5:]) + 2) for name in self.table if "extra" in name}
        )
        self.flags |= {"ignore": [f"x{1 + seed % 5}"]} if "ignore" in edits else {}
        if "id" in edits and self.flags.pop("id", None) is None:
            self.flags["id"] = "ticket"
        self.train()

    @precondition(lambda self: self.answered)
    @rule()
    def correct_the_labels(self):
        self.table["label"] = self.table["label"].mask(
            self.table["x0"].isin(self.answered), self.table["truth"]
        )
        self.train()


@pytest.fixture
def no_teaching(monkeypatch, no_fitting):
    monkeypatch.setattr(
        teaching,
        "recalibrated_posterior",
        lambda features, probs, before, shares, given, reviewed: (
            0.9 * before + 0.1 / before.shape[1],
            before[reviewed[0]],
        ),
    )


def test_whatever_is_done_to_the_table_each_answer_stays_with_its_example(no_teaching):
    run_state_machine_as_test(EditedTable, settings=settings(max_examples=8, stateful_step_count=8))


def reviewed(table, folder, count=40, **flags):
    run = audit_labels(table, "label", out=folder, **flags)
    return run.review(run.queue[:count].assign(true_label=lambda sheet: sheet["given_label"]))


def sampling_weights(folder):
    return Reviews(folder, load_state(folder)).read().sample.weights


def test_the_measure_survives_other_flags_but_not_next_months_file(tmp_path, no_teaching):
    table = examples(150).drop(columns="truth")
    reviewed(table, tmp_path)
    before = sampling_weights(tmp_path)
    same = audit_labels(
        table[::-1].assign(note="x"), "label", id="ticket", ignore=["x2"], out=tmp_path, overwrite=True
    ).metrics
    assert same["reviewed"] == same["sampled"] == 40
    # The interval also draws on the model, which has changed. The sample has not.
    assert sampling_weights(tmp_path)[::-1] == pytest.approx(before)
    assert same["wrong_share_interval"][0] == 0 < same["wrong_share_interval"][1] < 0.1
    later = examples(150, 500).drop(columns="truth").assign(ticket=range(150))
    other = audit_labels(later, "label", id="ticket", out=tmp_path, overwrite=True).metrics
    assert (other["reviewed"], other["unused_answers"], other["wrong_share_interval"]) == (0, 40, None)


def test_columns_too_weak_to_know_a_row_by_match_nothing(tmp_path, no_teaching):
    table = examples(60).drop(columns=["truth", "ticket"]).assign(shop=[f"s{row % 20}" for row in range(60)])
    reviewed(table, tmp_path)
    assert (
        audit_labels(table.drop(columns="x1"), "label", out=tmp_path, overwrite=True).metrics["reviewed"]
        == 40
    )
    weak = table[["shop", "label"]][:24].assign(size=np.linspace(0, 1, 24))
    assert audit_labels(weak, "label", out=tmp_path, overwrite=True).metrics["reviewed"] == 0


def test_an_answer_for_one_of_several_equal_rows_follows_its_id_or_is_set_aside(tmp_path, no_teaching):
    table = (
        pd.concat([examples(40)] * 2).drop(columns="truth").assign(ticket=[f"T{row}" for row in range(80)])
    )
    audit_labels(table, "label", id="ticket", out=tmp_path).review({"T41": "0"})
    again = audit_labels(table[::-1], "label", id="ticket", out=tmp_path, overwrite=True)
    assert list(again.issues.query("reviewed")["id"]) == ["T41"]
    metrics = audit_labels(table, "label", out=tmp_path, overwrite=True).metrics
    assert metrics["reviewed"] == 0 and "nothing tells them apart: 'T41'" in " ".join(metrics["findings"])


def test_an_image_is_known_by_its_bytes_in_whatever_folder(tmp_path, no_teaching):
    (images, truth), photos = made_images(40, 2, 8), tmp_path / "photos"
    for row, label in enumerate(truth):
        (photos / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(photos / f"{label}/{row}.png")
    flags = {"pixels": True, "method": "auto", "image_size": 8, "out": tmp_path / "run", "overwrite": True}
    name, other = f"{truth[0]}/0.png", f"{1 - truth[0]}/moved.png"
    audit_labels(photos, **flags).review({name: 1 - truth[0]})
    (photos / name).rename(photos / other)
    Image.fromarray(255 - images[0]).save(photos / name)
    assert list(audit_labels(photos, **flags).issues.query("reviewed")["id"]) == [other]
