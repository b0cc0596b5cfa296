"""Columns that point at words of a text."""

import pytest

from ifnoise_jax.audit.finetuning.terms import marked, term_columns


@pytest.mark.parametrize(
    ("text", "terms", "expected"),
    [
        ("Cash in a case.", ["case", "cash"], "{ Cash } in a [ case ]."),
        ("A cart, art and art", ["art"], "A cart, [ art ] and art"),
        ("İzmir's blood  sugar", ["BLOOD SUGAR"], "İzmir's [ blood  sugar ]"),
        ("a red wine glass", ["red wine glass", "wine"], "a [ red { wine } glass ]"),
        ("我爱北京", ["爱", "北京"], "我[ 爱 ]{ 北京 }"),
        ("C++ (new)", ["", "absent", "c++"], "< C++ > (new)"),
    ],
)
def test_a_term_is_marked_where_it_first_stands_as_whole_words(text, terms, expected):
    assert marked(text, terms) == expected


def test_only_columns_that_nearly_every_text_quotes_are_terms():
    cells = {
        "text": [f"drug{row} treats pain{row} in {'Oslo' if row % 2 else 'town'}" for row in range(1000)],
        "city": ["Oslo"] * 1000,
        "empty": [""] * 1000,
        "part": ["rug"] * 1000,
        "drug": [f"Drug{row}" for row in range(1000)],
        "symptom": [f"pain{row}" if row % 19 else "" for row in range(1000)],
    }
    assert term_columns(cells, "text") == ["drug", "symptom"]
