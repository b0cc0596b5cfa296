"""Texts packed into rows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifnoise_jax.audit.encoders.packing import packed_rows, rows_by_length


def test_packing_fills_rows_without_overflow():
    assert packed_rows([5, 3, 4, 4, 1], 8) == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize(
    ("lengths", "rows"),
    [
        ([10], {64: 1}),
        ([16] * 400, {64: 100}),  # longer rows would be no fuller
        ([42] * 300, {128: 100}),  # a third of each row of 64 would be padding
        ([150] * 50, {160: 50}),
    ],
)
def test_rows_are_as_long_as_costs_least(lengths, rows):
    assert {room: len(own) for room, own in rows_by_length(lengths).items() if own} == rows


@given(st.lists(st.integers(1, 512), min_size=1, max_size=100))
def test_every_text_is_in_one_row_that_has_room_for_it(lengths):
    rows = [(room, row) for room, own in rows_by_length(lengths).items() for row in own]
    assert sorted(text for _, row in rows for text in row) == list(range(len(lengths)))
    assert all(sum(lengths[text] for text in row) <= room for room, row in rows)
