"""Made rows with tags, and made sentences, with their truth."""

from pathlib import Path

import numpy as np
import pandas as pd

NAMES = {"PER": ["Ann Lee", "Bo", "Cy Young", "Dee"], "LOC": ["Oslo", "New York", "Lima", "Cape Town"]}
FILLERS = ["we", "saw", "the", "old", "road", "and", "then", "left", "it", "for", "good"]


def tagged_rows(rows=150, tags=("account", "billing", "shipping"), missing=0.2, seed=0):
    """A column for each tag tells whether it is true; `tags` lacks a share of them."""
    generator = np.random.default_rng(seed)
    truth = generator.random((rows, len(tags))) < max(1 / len(tags), 0.06)
    given = truth & (generator.random(truth.shape) > missing)
    table = pd.DataFrame((5 * truth + generator.normal(size=truth.shape)).round(3)).add_prefix("x")
    as_lists = {
        name: [[tag for tag, on in zip(tags, row, strict=True) if on] for row in marks]
        for name, marks in (("tags", given), ("truth", truth))
    }
    return table.assign(id=[f"T{row}" for row in range(rows)], **as_lists)


def joined(table, separator="|"):
    return table.assign(**{name: table[name].map(separator.join) for name in ("tags", "truth")})


def sentences(rows=120, missing=0.2, seed=0, length=3):
    """Each is a list of (word, given tag, true tag). A share of the spans is not marked."""
    generator, found = np.random.default_rng(seed), []
    for _ in range(rows):
        found.append([])
        for kind in generator.choice(list(NAMES), 2).tolist():
            found[-1] += [(word, "O", "O") for word in generator.choice(FILLERS, length).tolist()]
            is_missed = generator.random() < missing
            for place, word in enumerate(str(generator.choice(NAMES[kind])).split()):
                found[-1].append(
                    (word, "O" if is_missed else f"{'BI'[place]}-{kind}", f"{'BI'[place]}-{kind}")
                )
    return found


def write_conll(path, rows, columns=(0, 1), separator="\t"):
    blocks = ("".join(separator.join(word[each] for each in columns) + "\n" for word in row) for row in rows)
    Path(path).write_text("\n".join(blocks), "utf-8")
    return Path(path)


def read_conll(path):
    return [
        [tuple(line.split("\t")) for line in block.split("\n")]
        for block in Path(path).read_text("utf-8").strip().split("\n\n")
    ]


def of_words(rows, column):
    return [[word[column] for word in row] for row in rows]


def character_spans(row, column=1):
    spans, start = [], 0
    for word in row:
        if word[column].startswith("B-"):
            spans.append([start, 0, word[column][2:]])
        if word[column] != "O":
            spans[-1][1] = start + len(word[0])
        start += len(word[0]) + 1
    return spans


def rated_rows(rows=600):
    """Stars from a rater who is lenient and noisy; and the true ratings."""
    generator = np.random.default_rng(0)
    features = generator.standard_normal((rows, 3))
    truth = (2.8 + features @ [0.6, 0.3, 0] + generator.normal(0, 0.2, rows)).clip(1, 5).round(2)
    stars = (truth + generator.normal(0.4, 0.7, rows)).round().clip(1, 5).astype(int)
    return pd.DataFrame(features).add_prefix("x").assign(stars=stars), truth


def answer_pairs(rows=400, seed=0, length=8):
    """The answer with more kind words is the better. 15% of the choices are reversed."""
    generator = np.random.default_rng(seed)
    kind, rude = (
        ["gladly", "please", "thanks", "welcome", "sure"],
        ["never", "stupid", "wrong", "leave", "busy"],
    )
    truth = pd.Series(generator.choice(["a", "b"], rows))

    def answer(is_better):
        words = [
            *generator.choice(kind if is_better else rude, 3),
            *generator.choice(kind + rude, length - 3),
        ]
        return " ".join(generator.permutation(words))

    columns = {side: [answer(each == side) for each in truth] for side in "ab"}
    label = truth.where(generator.random(rows) > 0.15, truth.map({"a": "b", "b": "a"}))
    return pd.DataFrame(
        {"prompt": [f"Question {row // 2}?" for row in range(rows)], **columns, "label": label}
    ), truth
