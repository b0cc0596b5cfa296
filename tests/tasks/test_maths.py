"""Spans' chances, schemes, scores and findings, against sums over all sequences and hand-worked values."""

import collections
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from ifnoise_jax import InputError, find_label_issues
from ifnoise_jax.audit.files.word_tags import scheme_of, spans_of, tags_of
from ifnoise_jax.audit.inference.beliefs import Beliefs
from ifnoise_jax.audit.inference.scores import average_precision
from ifnoise_jax.audit.tasks.records import UnitLabels
from ifnoise_jax.audit.tasks.tags.task import TagTask
from ifnoise_jax.audit.tasks.tokens.task import TokenTask
from ifnoise_jax.audit.tasks.verdicts import unit_verdicts


def task_of(*lengths, words=()):
    return TokenTask.of(["LOC", "PER"], np.cumsum([0, *lengths]), words)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(0, 10**6))
def test_chances_are_sums_over_the_valid_sequences(lengths, seed):
    task, generator = task_of(*lengths), np.random.default_rng(seed)
    probs = generator.dirichlet([0.7] * 5, sum(lengths))
    labels, spans, wanted = task.valid(generator.integers(0, 5, len(probs))), collections.Counter(), []
    for first, own, said in zip(task.starts, task.split(probs), task.split(labels), strict=False):
        one, every = task_of(len(own)), map(np.array, itertools.product(range(5), repeat=len(own)))
        weights = {
            tuple(each): own[range(len(own)), each].prod()
            for each in every
            if (one.valid(each) == each).all()
        }
        wanted.append(weights[tuple(said)] / (total := sum(weights.values())))
        for each, weight in weights.items():
            for start, end, kind in zip(*one.spans_of(np.array(each)), strict=True):
                spans[first + start, first + end, kind] += weight / total
    marks, chances = task.candidates(probs)
    found = dict(zip(zip(*marks, strict=True), chances, strict=True))
    assert task.probability_of(probs, labels) == pytest.approx(wanted, abs=1e-8)
    assert all(found.get(span, 0) == pytest.approx(spans[span], abs=0.001) for span in {*spans, *found})
    assert (task.valid(said := task.decode(probs, np.full(2, 0.1))) == said).all()


@pytest.mark.parametrize(
    "scheme, tags",
    [
        ("BIO", "B-PER I-PER I-PER B-PER O B-LOC B-PER"),
        ("IOB1", "I-PER I-PER I-PER B-PER O I-LOC I-PER"),
        ("BIOES", "B-PER I-PER E-PER S-PER O S-LOC S-PER"),
        ("BILOU", "B-PER I-PER L-PER U-PER O U-LOC U-PER"),
    ],
)
def test_each_scheme_is_known_read_and_written(scheme, tags):
    spans = [(0, 3, "PER"), (3, 4, "PER"), (5, 6, "LOC"), (6, 7, "PER")]
    assert (scheme_of([tags.split()], ""), spans_of(tags.split()), tags_of(spans, 7, scheme)) == (
        scheme,
        spans,
        tags.split(),
    )


def test_tags_without_prefixes_are_runs_or_single_words():
    for tags, spans in ((["PER", "PER", "O"], [(0, 2, "PER")]), (["NN", "NN"], [(0, 1, "NN"), (1, 2, "NN")])):
        assert spans_of(tags, scheme_of([tags], "")) == spans


def test_a_span_scores_only_with_its_bounds_and_its_type():
    task = task_of(4, 3, 1)
    truth, said = (
        UnitLabels(task, np.array(each)) for each in ([3, 4, 0, 1, 2, 0, 3, -1], [3, 0, 0, 1, 1, 0, 1, 3])
    )
    scores = task.test_scores(
        20 * np.eye(5)[task.valid(said.labels)], None, truth
    )  # both LOC are found, with a third; neither PER is
    assert (scores["test_f1"], scores["test_macro_f1"]) == (0.5, 0.4)
    assert scores["test_by_type"]["LOC"] == {"f1": 0.8, "precision": 2 / 3, "recall": 1, "count": 2}
    assert task.wrong_rows(said.labels, truth).tolist() == [True, True, False]


def test_a_tag_that_the_run_lacks_counts_as_missed():
    said, truth = (
        UnitLabels(TagTask("a", 2), np.array([1, 1])),
        UnitLabels(TagTask("ab", 2), np.array([1, 0, 1, 1])),
    )
    assert said.task.test_scores(np.array([[0.0, 9], [0, 9]]), None, truth)["test_f1"] == 0.8
    assert said.task.wrong_rows(said.labels, truth).tolist() == [False, True]


def test_findings_are_whole_spans_of_four_kinds():
    task = task_of(2, 2, 2, 3, 1, 1, words=[*"abcdefghijk"])
    labels, truth = np.array([[0, 0, 3, 4, 3, 4, 3, 0, 0, 0, 1], [3, 4, 0, 0, 1, 2, 3, 4, 0, 0, 1]])
    posterior = np.eye(5)[truth] * 0.9995 + 0.0001
    _, doubt = unit_verdicts(task, Beliefs(posterior, posterior, labels < 0, labels[:0], True), labels)
    columns = task.finding_columns(found := task.findings(posterior, labels, doubt))
    names = "finding", "given_words", "given_type", "suggested_words", "suggested_type", "suggested_last"
    assert sorted(zip(found.row, *(columns[name] for name in names), strict=True))[:5] == [
        (0, "missed", "", "", "a b", "PER", 2),
        (1, "spurious", "c d", "PER", "", "", None),
        (2, "wrong type", "e f", "PER", "e f", "LOC", 2),
        (3, "wrong bounds", "g", "PER", "g h", "PER", 2),
        (4, "", "", "", "", "", None),
    ]
    assert (task.decode(posterior) == truth).all() and sorted(found.row[found.error_probability > 0.5]) == [
        0,
        1,
        2,
        3,
    ]


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "[", "]", "(", ")", "[1]", "b c"]), st.integers(0, 4)),
        min_size=1,
        max_size=6,
    )
)
def test_a_sentence_is_read_back_as_it_was_shown(pairs):
    words, labels = zip(*pairs, strict=True)
    task = task_of(len(words), words=words)
    labels = task.valid(np.array(labels))
    for text in (task.show(0, labels), task.format(labels)):
        assert task.parse_shown(text, 0).tolist() == labels.tolist()


@given(st.lists(st.booleans(), min_size=5, max_size=5))
def test_tags_are_read_back_whatever_their_names_hold(marks):
    task = TagTask(["a|b", "a", "b, c", "(none)", "none"], 1)
    assert task.parse_shown(task.format(np.array(marks)), 0).tolist() == marks


def test_each_tag_gets_its_own_rates():
    generator = np.random.default_rng(0)
    truth = generator.random((3000, 3)) < 0.3
    labels = truth ^ (generator.random(truth.shape) < np.where(truth, [0.3, 0, 0], [0, 0.15, 0]))
    logits = 6 * (6 * truth - 3 + generator.normal(size=truth.shape))
    issues = find_label_issues(logits, labels.astype(int), task="tags", logits=True)
    assert issues.transition_matrix[:, 1, 0] == pytest.approx([0.3, 0, 0], abs=0.04)
    assert issues.transition_matrix[:, 0, 1] == pytest.approx([0, 0.15, 0], abs=0.04)
    assert np.mean(issues.suggested_label == truth) > 0.99
    assert set(issues.findings[:500][["tag", "action"]].itertuples(index=False)) >= {
        (0, "add"),
        (1, "remove"),
    }
    lists = [[name for name, on in zip("abc", row, strict=True) if on] for row in labels]
    again = find_label_issues(logits, lists, task="tags", logits=True, classes="abc")
    assert (again.error_probability == issues.error_probability).all()


def test_one_tag_raises_a_doubt_of_another_only_where_the_model_knows_something():
    generator = np.random.default_rng(0)
    truth = np.repeat(generator.random((2000, 1)) < 0.3, 3, 1)
    labels = (truth & (generator.random(truth.shape) > 0.1)).astype(int)
    weak = 1 / (1 + np.exp(1.5 - truth - generator.normal(size=truth.shape)))
    issues = find_label_issues(weak, labels, task="tags")
    assert average_precision((labels != truth).any(1), issues.error_probability) > 0.8
    assert not find_label_issues(np.full(truth.shape, 0.27), labels, task="tags").flagged.any()


def test_probabilities_that_say_nothing_flag_nothing():
    generator = np.random.default_rng(0)
    labels = (generator.random((500, 4)) < [0.5, 0.2, 0.1, 0.05]).astype(int)
    issues = find_label_issues(generator.random((500, 4)), labels, task="tags")
    assert not issues.has_signal and not issues.flagged.any() and (issues.suggested_label == labels).all()


@pytest.mark.parametrize("classes", [["O", "B-PER", "I-PER"], ["I-PER", "O", "B-PER"]])
def test_a_missed_span_is_found_from_probabilities(classes):
    truth, generator = ["O", "B-PER", "I-PER", "O"], np.random.default_rng(0)
    probs = [[[0.98 if name == tag else 0.01 for name in classes] for tag in truth]] * 200
    is_missed = generator.random(200) < 0.2
    labels = [[classes.index("O" if missed else tag) for tag in truth] for missed in is_missed]
    issues = find_label_issues(probs, labels, task="tokens", classes=classes)
    assert (issues.flagged == is_missed).all() and issues.suggested_label == [truth] * 200
    assert issues.findings.iloc[0][["finding", "suggested_first", "suggested_last"]].tolist() == [
        "missed",
        2,
        3,
    ]


@pytest.mark.parametrize(
    "probs, labels, more, cause",
    [
        ([[0.2, 1.4]], [[0]], {"task": "tags"}, "logits=True"),
        ([[0.2, 0.4, 0.1]], [[0, 1, 0]], {"task": "tags"}, "NumPy array of 0 and 1"),
        ([[0.2, 0.4]], [[0], [1]], {"task": "tags"}, "1 rows of probabilities but 2"),
        ([[[0.2, 0.8]]], [[0]], {"task": "tokens"}, "classes="),
        ([[[0.2, 0.8]]], [[0, 1]], {"task": "tokens", "classes": ["O", "B-X"]}, "one label for each word"),
        ([[[0.2, 0.8]]], [["B-Y"]], {"task": "tokens", "classes": ["O", "B-X"]}, "'B-Y' is none"),
    ],
)
def test_bad_probabilities_are_named(probs, labels, more, cause):
    with pytest.raises(InputError, match=cause):
        find_label_issues(probs, labels, **more)


def test_a_threshold_lies_between_the_best_f1_and_the_believed_count():
    probs, believed = np.array([0.9, 0.7, 0.5, 0.3, 0.1]), np.array([1.0, 0, 1, 0, 0])
    probs, believed = (np.column_stack([1 - each, each]) for each in (probs, believed))
    # The first three give the best F1, 0.8, and two are believed: halfway from 0.4 to 0.6.
    assert TagTask("a").thresholds(probs, believed) == pytest.approx([0.5])


def test_false_tags_that_come_together_do_not_excuse_each_other():
    generator = np.random.default_rng(0)
    chances = expit(generator.normal(-3, 2, (1500, 6)))
    truth, is_careless = generator.random(chances.shape) < chances, generator.random(1500) < 0.15
    labels = truth | is_careless[:, None] & (generator.random(truth.shape) < 0.5)
    probs, wrong = chances + (1 - chances) * 0.075, (labels != truth).any(1)
    found = find_label_issues(probs, labels.astype(int), task="tags").error_probability
    least_likely_tag = -np.where(labels, probs, 1 - probs).min(1)
    assert average_precision(wrong, found) > average_precision(wrong, least_likely_tag)
