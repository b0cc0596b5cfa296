import numpy as np


def test_a_gap_by_hand():
    """They differ on 40 of 100 rows. Of the 8 of those that were asked, a is right on 6 and b on 2."""
    a, b, said = np.zeros(100, int), (np.arange(100) < 40).astype(int), np.full(100, -1)
    said[:8] = [0] * 6 + [1] * 2
    estimate, low, high = Comparison({"a": a, "b": b}, a, said, said >= 0).gap("a", "b")
    assert np.isclose(estimate, 0.4 * (6 - 2) / 8) and -0.4 < low < 0 < estimate < high < 0.5


def test_a_row_left_unanswered_widens_the_interval_and_one_picked_by_hand_speaks_for_itself():
    a, b, said = np.zeros(1000, int), np.ones(1000, int), np.full(1000, -1)
    said[:100] = np.arange(100) % 2
    fair, gapped = (
        Comparison({"a": a, "b": b}, a, said, np.arange(1000) < count).gap("a", "b") for count in (100, 130)
    )
    assert gapped.low < fair.low - 0.1 and gapped.high > fair.high + 0.1
    said[900:] = 0
    assert np.isclose(
        Comparison({"a": a, "b": b}, a, said, np.arange(1000) < 100).gap("a", "b").estimate, 0.1
    )


def test_the_intervals_hold_though_the_labels_favour_the_worse_model():
    generator, held = np.random.default_rng(0), []
    truth = generator.integers(3, size=2000)
    a, given = (np.where(generator.random(2000) < rate, (truth + 1) % 3, truth) for rate in (0.1, 0.25))
    b = np.where(generator.random(2000) < 0.9, given, truth)
    for _ in range(40):
        drawn = draw_comparison(generator, np.array([a, b]), given, truth < 0)
        asked = np.isin(np.arange(2000), drawn.rows)
        found = Comparison({"a": a, "b": b}, given, np.where(asked, truth, -1), asked)
        figures = {
            np.mean(a == truth): found.accuracy("a"),
            np.mean(a == truth) - np.mean(b == truth): found.gap("a", "b"),
        }
        held.append([low <= real <= high for real, (_, low, high) in figures.items()])
        assert len(drawn.rows) == 100 and 75 <= np.sum((a != b)[drawn.rows]) <= 85
    assert np.mean(held, 0).min() >= 0.87
