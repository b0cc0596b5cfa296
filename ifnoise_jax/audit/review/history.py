"""Reading the log against a run's rows: the answers that hold, and the samples that still measure."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...rows.labels import BLANK
from ..estimation.rounds import Round
from ..estimation.sampling import Frame
from ..files.class_names import class_key
from ..files.sheets import counted, listed
from .answers import NEW_CLASS, Answer, Answers, AskedRound
from .format_3 import is_of_table, is_older_round, older_frame
from .ledger import AMBIGUOUS, GONE, Ledger
from .log import Entry, key_of
from .order_entries import FoundOrder

_NO_SUCH_LABEL = -3
_WHY_UNUSED = {
    GONE: "no row holds what was shown",
    AMBIGUOUS: "several rows hold what was shown, and nothing tells them apart",
    _NO_SUCH_LABEL: "the run has no such class or tag (--rename OLD=NEW carries a renamed class over)",
}
_GOLD = "gold"


def _todays_names(entries: Sequence[Entry], types: Sequence[str]) -> Iterator[str]:
    """Each entry's `true_label` and `given_label`. A renaming holds for what came before it, and for any name
    that is no longer in use.
    """
    in_use = {*map(class_key, types)}
    renamings = [
        (place, {class_key(old): new for old, new in entry["rename"].items()})
        for place, entry in enumerate(entries)
        if "rename" in entry
    ]
    for place, entry in enumerate(entries):
        for name in (entry.get(field) or "" for field in ("true_label", "given_label")):
            for renamed_at, mapping in renamings:
                if place < renamed_at or class_key(name) not in in_use:
                    name = mapping.get(class_key(name), name)
            yield name


class _Reader:
    def __init__(self, ledger: Ledger, entries: Sequence[Entry]) -> None:
        self.ledger = ledger
        self.state = ledger.state
        self.entries = list({entry["key"]: entry for entry in entries}.values())
        self.rows = ledger.rows_by_key(self.entries)
        self.first_given = self.state.given.copy()
        self.held: list[tuple[Answer, Entry]] = []
        self.withdrawn: set[int] = set()
        self.unused: dict[int, list[str]] = collections.defaultdict(list)
        self.notes: list[str] = []

    def _take(self, entry: Entry, number: int, label_then: int) -> None:
        codebook = self.ledger.codebook
        row = int(self.rows[entry["key"]][0])
        label = self.ledger.label_in(entry, number)
        if row < 0 or label is None or (label >= 0 and not codebook.fits(label, row)):
            self.unused[row if row < 0 else _NO_SUCH_LABEL].append(entry["id"])
            return
        is_applied = label == self.state.given[row] == self.first_given[row]
        if is_applied and label_then >= 0 and codebook.fits(label_then, row):
            self.first_given[row] = label_then
        fields = {name: entry[name] for name in ("reviewer", "time", "asked_in", "by_hand", "settles")}
        new_class = entry["true_label"] if label == NEW_CLASS else ""
        self.held.append((Answer(entry["key"], row, label, **fields, new_class=new_class), entry))

    def _take_answers(self) -> None:
        replaced = {key for entry in self.entries for key in entry.get("replaces", ())}
        names = list(_todays_names(self.entries, self.state.task.types))
        numbers = self.ledger.codebook.indices(names).reshape(-1, 2).tolist()
        for entry, (number, label_then) in zip(self.entries, numbers, strict=True):
            if "answer" not in entry:
                continue
            if (row := int(self.rows[entry["key"]][0])) >= 0:
                self.withdrawn.add(row)
            if entry["key"] not in replaced and entry["answer"] != "undone":
                self._take(entry, number, label_then)

    def _drop_split(self, splits: set[tuple[int, int]]) -> None:
        """An answer that names a class could not have meant a part that has since been split off."""
        types = list(self.state.task.types)
        lists = [types, *(entry["types"] for entry in self.entries if "round" in entry and "types" in entry)]
        for old, new in sorted(splits):
            aware = {key_of(each) for each in lists if types[new] in each}
            is_stale = [
                self.ledger.codebook.name(answer.label) == types[old] and entry.get("types") not in aware
                for answer, entry in self.held
            ]
            self.held = [pair for pair, stale in zip(self.held, is_stale, strict=True) if not stale]
            if any(is_stale):
                self.notes.append(
                    f"{types[new]!r} has been split from {types[old]!r}, "
                    f"so {counted(sum(is_stale), 'earlier answer')} that named {types[old]!r} no longer "
                    "count. Their rows are asked again."
                )

    def _rounds(self) -> dict[str, AskedRound]:
        rounds = {}
        for entry in self.entries:
            if "round" in entry:
                fields = entry["round"]
                orders = (
                    ["older" * (chance > 0) for chance in fields["chance"]]
                    if is_older_round(entry)
                    else fields["orders"]
                )
                drawn = Round(self.rows[entry["key"]].clip(-1), orders, np.array(fields["is_repeat"], bool))
                rounds[entry["key"]] = AskedRound(
                    entry["key"], entry["number"], drawn, np.zeros(len(orders), bool)
                )
        for entry in self.entries:
            if asked := rounds.get(entry.get("asked_in") or ""):
                rows = asked.drawn.rows
                is_shown = (
                    np.isin(np.arange(len(rows)), entry["shown"])
                    if "shown" in entry
                    else rows == self.rows[entry["key"]][0]
                )
                asked.was_shown[is_shown & (rows >= 0)] = True
        return rounds

    def _older_frames(
        self, rounds: Mapping[str, AskedRound], orders: Mapping[str, FoundOrder], population: np.ndarray
    ) -> dict[str, Frame]:
        covers: dict[str, np.ndarray] = {}
        for entry in self.entries:
            if "order" in entry and (order := orders[entry["key"]].order):
                covers |= dict.fromkeys(
                    entry["older_rounds"], np.isin(np.arange(len(population)), order.rows)
                )
        frames = {}
        known = []
        row_of = {answer.key: answer.row for answer, _ in self.held}
        for entry in self.entries:
            key = entry["key"]
            known += [row_of[key]] if key in row_of else []
            if is_older_round(entry) and (key in covers or is_of_table(entry, self.state, self.first_given)):
                sheets = max(
                    [1, *(each.get("sheets", 1) for each in self.entries if each.get("asked_in") == key)]
                )
                frames[key] = older_frame(entry, rounds[key], sheets, known, covers.get(key, population))
        return frames

    def _gold(self, answers: Answers) -> None:
        """They are answers that came with the data, and a simple random sample unless it plainly is none."""
        gold = self.state.gold
        if gold is None:
            return
        numbers = self.ledger.codebook.indices(gold.labels).tolist()
        for row, number, name in zip(gold.rows.tolist(), numbers, gold.labels, strict=True):
            label, new_class = (number, "") if number >= 0 else (NEW_CLASS, name)
            key = key_of([_GOLD, self.state.keys[row], name])
            answers.by_row.setdefault(row, []).insert(
                0, Answer(key, row, label, _GOLD, None, _GOLD, gold.are_picked, (), new_class)
            )
        covers = self.state.readable & ((self.first_given != BLANK) | bool(self.state.compared))
        is_sampled = covers & np.isin(np.arange(len(covers)), gold.rows)
        if gold.are_random and is_sampled.any():
            answers.other_frames.append(
                Frame(is_sampled, covers * covers.sum() / is_sampled.sum(), int(is_sampled.sum()))
            )

    def read(self) -> Answers:
        self._take_answers()
        found = self.ledger.orders_in(self.entries, self.first_given)
        self._drop_split({pair for each in found.values() for pair in each.splits})
        rounds = self._rounds()
        by_row: dict[int, list[Answer]] = {}
        for answer, _ in self.held:
            by_row.setdefault(answer.row, []).append(answer)
        population = Answers(self.state, by_row, self.first_given).status.population
        older = self._older_frames(rounds, found, population)
        orders = [each.order for each in found.values() if each.order]
        notes = [
            f"{counted(len(ids), 'answer is', 'answers are')} kept but unused, as {_WHY_UNUSED[why]}: "
            f"{listed(ids)}."
            for why, ids in self.unused.items()
        ]
        measuring = {"", *(order.key for order in orders)}
        if any(
            set(np.compress(asked.was_shown, asked.drawn.orders)) - measuring
            for key, asked in rounds.items()
            if key not in older
        ):
            notes.append(
                "The rows or their labels have changed since some rows were sampled, "
                "so that sample no longer measures. Its answers still count for their own rows."
            )
        answers = Answers(
            state=self.state,
            by_row=by_row,
            first_given=self.first_given,
            rounds=list(rounds.values()),
            orders=orders,
            other_frames=list(older.values()),
            withdrawn=sorted(self.withdrawn - by_row.keys()),
            unused=sum(map(len, self.unused.values())),
            notes=notes + self.notes,
        )
        self._gold(answers)
        return answers


def read_history(ledger: Ledger, entries: Sequence[Entry]) -> Answers:
    return _Reader(ledger, entries).read()
