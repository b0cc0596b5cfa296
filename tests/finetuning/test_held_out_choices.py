"""The teacher, the last stage and the blend, as held-out rows choose them."""

import functools

import numpy as np
import pytest

from ifnoise_jax.audit.finetuning import choosing
from ifnoise_jax.audit.finetuning.choosing import UNPOOLED, HeldOut, Pooling
from ifnoise_jax.audit.tasks.classes.task import ClassTask


def held_out(network, other, weight):
    """Ten rows of the first class, to which each side gives that probability."""
    logits = [np.log(np.tile([share, 1 - share], (10, 1))) for share in (network, other)]
    return HeldOut(*logits, np.tile([1.0, 0.0], (10, 1)), np.full(10, weight))


def test_the_blend_follows_the_held_out_evidence():
    chosen = functools.partial(choosing.chosen_blend, by_unit=ClassTask([]).log_likelihoods)
    assert chosen(held_out(0.6, 0.9, 0.1), None) is None
    assert chosen(held_out(0.9, 0.6, 0.1), None).share > 0.75
    assert chosen(held_out(0.6, 0.7, 0.1), held_out(0.9, 0.4, 20)).share > 0.75
    assert chosen(held_out(0.9, 0.8, 0.1), held_out(0.3, 0.9, 20)) is None


def test_the_teacher_is_the_posterior_until_reviews_show_a_better_one():
    chosen = functools.partial(choosing.chosen_teacher, by_unit=ClassTask([]).log_likelihoods)
    assert chosen(held_out(0.9, 0.4, 20)) == Pooling(3, 0.1)
    assert chosen(held_out(0.9, 0.4, 0.3)) == UNPOOLED  # three reviews
    assert chosen(held_out(0.4, 0.9, 20)) == UNPOOLED
    assert chosen(held_out(0.5, 0.1, 20)) == UNPOOLED  # the network knows nothing


def test_the_last_stage_is_kept_as_far_as_the_reviews_favour_it():
    chosen = functools.partial(choosing.chosen_last_stage, by_unit=ClassTask([]).log_likelihoods)
    worse, better = held_out(0.4, 0.5, 20), held_out(0.8, 0.5, 20)
    assert chosen(worse, better) == pytest.approx(1, abs=0.01)
    assert chosen(better, worse) == pytest.approx(0, abs=0.01)
    assert chosen(better, better) == pytest.approx(0.5)
