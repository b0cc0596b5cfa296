"""A task that the package has never heard of: a grade for each of three criteria, written as in "ABA"."""

import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import InputError, load_run
from ifnoise_jax.audit.inputs.labels import votes_in
from ifnoise_jax.audit.tasks.catalogue import TASKS
from ifnoise_jax.audit.tasks.interface import Task


class Grades(Task):
    name = "grades"
    unit_shape = (3,)

    def parse(self, text):
        letters = text.strip().upper()
        is_valid = len(letters) == 3 and set(letters) <= set(self.types)
        return np.array([*map(self.types.index, letters)]) if is_valid else None

    def format(self, labels):
        return "".join(self.types[label] for label in labels)

    @classmethod
    def read_votes(cls, source):
        found, _ = votes_in(source.sheet, source.columns, source.annotator, source.notes)
        task = cls(["A", "B", "C"], len(source.rows))
        return task.voting(source.on_rows(found._replace(label=[*map(task.parse, found.label)])))


def graded(rows, seed):
    generator = np.random.default_rng(seed)
    truth = generator.integers(3, size=(rows, 3))
    given = np.where(generator.random(truth.shape) < 0.08, (truth + 1) % 3, truth)
    features = 6 * np.eye(3)[truth].reshape(rows, -1) + generator.normal(size=(rows, 9))
    spelt = {
        name: ["".join("ABC"[each] for each in row) for row in grades]
        for name, grades in (("label", given), ("truth", truth))
    }
    return (
        pd.DataFrame(features.round(3)).add_prefix("x").assign(id=[f"E{row}" for row in range(rows)], **spelt)
    )


def test_it_trains_is_reviewed_by_sheet_and_is_exported(ifnoise, monkeypatch):
    monkeypatch.setitem(TASKS, Grades.name, Grades)
    table, new = graded(300, 0), graded(60, 1)
    table.to_csv("essays.csv", index=False)
    new.to_csv("new.csv", index=False)
    flags = "--task grades --label label --id id --truth truth --test new.csv --out run"
    ifnoise("train", "essays.csv", *flags.split())
    run, truth = load_run("run"), table.set_index("id")["truth"]
    assert run.metrics["test_accuracy"] > 0.95 and run.metrics["average_precision"] > 0.95

    with pytest.raises(InputError, match="'ABD' for the id 'E1' cannot be read"):
        run.review({"E1": "ABD"})
    run.queue.assign(true_label=lambda sheet: sheet["id"].map(truth).str.lower()).to_csv(
        "done.csv", index=False
    )
    ifnoise("review", "run", "--answers", "done.csv")
    low, high = run.metrics["wrong_share_interval"]
    assert run.metrics["reviewed"] == 100 and low <= np.mean(table["label"] != table["truth"]) <= high

    ifnoise("export", "run", "--out", "clean.csv")
    assert np.mean(pd.read_csv("clean.csv")["corrected_label"] == table["truth"]) > 0.97
    assert np.mean(run.predict(new) == new["truth"]) > 0.95
    assert run.check(new, out="batch", truth="truth").metrics["average_precision"] > 0.95
