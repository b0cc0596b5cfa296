"""What a run tells its user in words, beside the figures."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...support.progress import in_minutes
from ..data.duplicates import Oddities
from ..data.labelled import ROWS_TO_JUDGE_A_CLASS
from ..files.sheets import counted, listed
from ..inference.beliefs import Beliefs
from ..inference.label_issues import NO_SIGNAL
from ..inference.support import SHOWN
from ..tasks.records import Wording

_ROWS_WORTH_FINE_TUNING = 1000
_RATES_TO_TELL = 3
_WORTH_A_ROUND = 0.1  # of its reviews find a wrong label


class Headline(NamedTuple):
    found: str
    how_sure: str
    next_step: str
    command: str | None

    def sentences(self) -> list[str]:
        return [
            self.found,
            self.how_sure,
            self.next_step + (f" Run `{self.command}`." if self.command else ""),
        ]


def column_lines(columns: Mapping[str, str]) -> list[str]:
    """A line for each way in which columns were read."""
    by_note: dict[str, list[str]] = {}
    for name, note in columns.items():
        by_note.setdefault(note, []).append(name)
    return [f"{listed(names)}: {note}" for note, names in by_note.items()]


def row_findings(blanks: int, verified: int) -> Iterator[str]:
    if blanks:
        yield f"Rows with a blank label: {blanks:,}. They are left out of training and get a suggested label."
    if verified:
        yield f"Verified rows: {verified:,}. They are trusted and never flagged, and say nothing of the rest."


def belief_findings(beliefs: Beliefs, class_names: Sequence[str]) -> Iterator[str]:
    if len(beliefs.small_classes):
        names = listed([class_names[index] for index in beliefs.small_classes])
        yield (
            f"Too small to judge, with under {ROWS_TO_JUDGE_A_CLASS} rows or groups, and left as "
            f"labelled: {names}."
        )


def opinion_findings(opinions: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for name, each in opinions.items():
        text = f"The predictions {name!r} agree with {each['agrees_with_labels']:.1%} of the labels"
        if each["agrees_with_reviews"] is not None:
            text += f", and with {each['agrees_with_reviews']:.0%} of the answers, which lean to hard rows"
        if each["seems_trained_on_labels"]:
            yield (
                f"{text}. That is so many that they seem to have been trained on these very labels, and "
                "so cannot clear them. Give predictions for rows that the model did not train on."
            )
        else:
            yield f"{text}. Before reviews they count for {each['weight']:.0%} of the verdicts."


def review_command(folder: str) -> str:
    return f"ifnoise review {shlex.quote(folder)}"


def _in_percent(figure: Sequence[float]) -> str:
    return "{:.1%} ({:.1%} to {:.1%})".format(*figure)


def _disputes(metrics: Mapping[str, Any]) -> str:
    return (
        f"Answers disagree on {counted(metrics['disputed'], 'row')}; "
        "decide them on the page or in review_conflicts.csv."
    )


def comparison_findings(metrics: Mapping[str, Any], folder: str) -> Iterator[str]:
    metric = metrics["metric_in_words"]
    for name, given in metrics["scores_by_given_labels"].items():
        measured = f"; measured, {_in_percent(metrics['scores'][name])}" if metrics["scores"] else ""
        yield f"{metric[0].upper()}{metric[1:]} of {name!r}: by the given labels, {given:.1%}{measured}."
    yield (
        f"Reviewed rows: {metrics['reviewed']:,}. Intervals are of 90%."
        if metrics["scores"]
        else "Nothing is measured yet."
    )
    if metrics["disputed"]:
        yield f"{_disputes(metrics)} Until then they widen every interval."
    goes_on = metrics["queued"] and (metrics["more_answers"] or not metrics["scores"])
    yield metrics["verdict"] + (f" Run `{review_command(folder)}`." if goes_on else "")


def answer_findings(metrics: Mapping[str, Any]) -> Iterator[str]:
    if metrics["junk"]:
        yield (
            f"Reviewers marked {counted(metrics['junk'], 'row')} as junk. They count as wrong labels, "
            "and `ifnoise export` does not keep them."
        )
    if missing := metrics["missing_classes"]:
        yield (
            f"Reviewers named classes that the run lacks, on {counted(sum(missing.values()), 'row')}: "
            f"{listed(list(missing))}. Train on the export to add them."
        )
    if gaps := metrics["unanswered_in_sample"]:
        yield (
            f"Sampled rows with no settled answer: {gaps:,}. Each may be right or wrong, "
            "so they widen every interval."
        )


def rate_findings(metrics: Mapping[str, Any], wording: Wording) -> Iterator[str]:
    for name, batch in metrics.get("batches", {}).items():
        share = f"{_in_percent(batch['wrong_share'])} wrong" if batch["wrong_share"] else "not measured yet"
        yield f"The batch {name!r}: {share}, with {batch['sampled']:,} of its {batch['rows']:,} rows sampled."
    rates = metrics.get(wording.rates, {})
    for name, figure in rates.items() if len(rates) <= _RATES_TO_TELL else ():
        estimate, low, high, given = map(
            wording.rate_form.format, (*figure, metrics[f"{wording.rates}_by_given_labels"][name])
        )
        yield (
            f"The true {wording.rate.format(name)} is about {estimate} ({low} to {high}); "
            f"by the given labels, {given}."
        )
    if by := metrics.get("by"):
        told = [
            f"{group!r} has the highest true {wording.rate.format(name)}"
            for name, group in by["highest"].items()
            if group
        ]
        yield (
            f"By {by['column']!r}: "
            f"{'; '.join(told[:_RATES_TO_TELL]) or 'the reviews show no group to be ahead of all others'}."
        )


def oddity_findings(oddities: Oddities, are_merged: bool) -> Iterator[str]:
    if groups := oddities.duplicate_group.max():
        rows = (oddities.duplicate_group > 0).sum()
        exact = oddities.is_exact.sum()
        yield (
            f"Duplicates: {rows:,} rows in {counted(groups, 'group')}; {exact:,} are exact copies and "
            f"{rows - exact:,} near ones. Groups whose labels conflict: {oddities.num_conflicting:,}."
            + " Exact copies are judged as one row."
            * bool(exact and are_merged)
        )
    if repeats := oddities.num_repeated_tests:
        yield f"Test rows that repeat a training row: {repeats:,}. They flatter the test accuracy."
    if outliers := oddities.outlier.sum():
        yield f"Outliers, far from every class: {outliers:,}. They are kept, and marked in label_issues.csv."


def _suspects(count: int, more: str = "") -> str:
    return (
        f"{counted(count, f'{more}row looks', f'{more}rows look')} wrong."
        if count
        else f"No {more}row looks wrong."
    )


def _unmeasured(metrics: Mapping[str, Any], command: str) -> Headline:
    count = metrics["flagged_unreviewed"]
    reviewed = metrics["reviewed"]
    unknown = (
        f"How many {'more ' * bool(count)}are wrong is unknown: a consistent mistake looks like the truth "
        "to any model."
    )
    if not reviewed:
        found = _suspects(count) if count or metrics["suspected_share"] is not None else NO_SIGNAL
        if metrics.get("rests_on_a_leak") and not count:
            found = "The labels cannot be judged by predictions that seem to have been trained on them."
        return Headline(found, unknown, "A hundred answers will tell.", command)
    return Headline(
        f"Reviews of {counted(reviewed, 'row')} found {metrics['found_wrong']:,} wrong. "
        + _suspects(count, "other "),
        f"{unknown} The reviewed rows teach the model, but are too few or too scattered to be a fair sample.",
        "To measure it, answer the next round from the top, without gaps.",
        command,
    )


def _reviewers(metrics: Mapping[str, Any]) -> str:
    people = metrics["reviewers"]
    if not people["asked_twice"]:
        whom = "that reviewer" if len(people["names"]) < 2 else "those reviewers"
        return (
            f"No row has been asked twice, so this is the share of disagreement with {whom}, slips included."
        )
    return (
        f"The answers agree on {people['agreeing']:,} of the {counted(people['asked_twice'], 'row')} asked "
        "twice"
        + ", and the interval allows for the slips that this shows"
        * (people["agreeing"] < people["asked_twice"])
        + "."
    )


def headline(metrics: Mapping[str, Any], folder: str, wording: Wording) -> Headline:
    """What was found, how sure that is, and what to do next."""
    command = review_command(folder)
    if metrics["wrong_share_interval"] is None:
        return _unmeasured(metrics, command)
    low, high = metrics["wrong_share_interval"]
    fewest, most = metrics["wrong_left_interval"]
    found = (
        f"About {metrics['estimated_wrong_share']:.1%} of {wording.wrong}. Reviews found "
        f"{metrics['found_wrong']:,}, and about {counted(metrics['wrong_left'], 'is', 'are')} left "
        f"({fewest:,} to {most:,})."
    )
    how_sure = (
        f"The 90% interval is {low:.1%} to {high:.1%}, from {counted(metrics['reviewed'], 'reviewed row')}, "
        f"{metrics['sampled']:,} of them a fair sample. {_reviewers(metrics)}"
    )
    queued = metrics["queued"]
    finds = metrics["next_round_finds"]
    if metrics["disputed"]:
        step = _disputes(metrics)
    elif queued == metrics["queued_again"]:
        step = (
            "Every labelled row has been asked."
            + f" {queued} may be asked again, to check the answers." * bool(queued)
        )
    else:
        step = f"The next {counted(queued, 'review')} should find about {finds}. "
        if finds >= _WORTH_A_ROUND * queued:
            step += "Another round is worth its time."
        elif most >= _WORTH_A_ROUND * (metrics["rows"] - metrics["reviewed"]) > 0:
            step += "The interval still allows for many more, so another round is worth its time."
        else:
            step += "That is few, so go on only for a narrower interval."
    return Headline(found, how_sure, step, command if queued or metrics["disputed"] else None)


def copying_findings(groups: np.ndarray, annotators: Sequence[str]) -> Iterator[str]:
    for group in np.flatnonzero(np.bincount(groups) > 1):
        names = listed([annotators[each] for each in np.flatnonzero(groups == group).tolist()])
        yield f"The annotators {names} seem to copy each other, mistakes included, so they count as one."


def unsettled_findings(metrics: Mapping[str, Any], beliefs: Beliefs) -> Iterator[str]:
    if beliefs.has_signal and not metrics["noise_is_shown"] and np.mean(beliefs.credence) < SHOWN:
        yield (
            "Where the model and a label disagree, the label may be wrong or the row may be hard. Nothing "
            "here "
            "shows which, so only reviews can settle it, and `ifnoise export` keeps such labels."
        )


def network_findings(metrics: Mapping[str, Any], folder: str, has_signal: bool) -> Iterator[str]:
    command = f"`ifnoise fine-tune {shlex.quote(folder)}`"
    if tuned := metrics.get("fine_tuned"):
        basis = f"{counted(tuned['reviews'], 'review')} and the labels" if tuned["reviews"] else "the labels"
        yield (
            f"The fine-tuned {tuned['encoder']} counts for {tuned['share']:.0%} of the model, "
            f"as chosen on {basis} out of fold."
        )
        if (more := metrics["reviewed"] - tuned["reviews"]) > 0:
            yield f"It has not learnt from the last {counted(more, 'review')}; {command} would teach it."
    elif "fine_tuning_minutes" in metrics and has_signal and metrics["rows"] >= _ROWS_WORTH_FINE_TUNING:
        when = "now that there are reviews" if metrics["reviewed"] else "above all after some reviews"
        wait = in_minutes(60 * metrics["fine_tuning_minutes"])
        yield (
            f"With this many rows, {command} often adds a few points, {when}. It takes about {wait} on a CPU."
        )
