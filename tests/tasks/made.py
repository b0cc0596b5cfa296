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
