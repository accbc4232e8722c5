"""The comparison's error rates, on simulated methods."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.significance import rate_of_significance, simulated
from sweep.reports.significance import Difference


@pytest.mark.parametrize(("seeds", "spread"), [(5, 0.01), (3, 0.03), (5, 0)])
def test_equal_methods_differ_about_one_time_in_twenty(seeds, spread):
    assert rate_of_significance(0, seeds, spread, rows=200, repeats=300) <= 0.075  # two standard errors above


def test_three_points_are_found():
    assert rate_of_significance(0.03, 5, 0.01, rows=2000, repeats=40) >= 0.8


def test_where_only_seeds_vary_it_is_the_paired_t_test():
    ours, theirs = simulated(np.random.default_rng(0), 0.05, seeds=5, spread=0.05, rows=20_000)
    accuracies = ([(run.truth == run.predicted).mean() for run in runs] for runs in (ours, theirs))
    expected = stats.ttest_rel(*accuracies)
    difference = Difference.of(ours, theirs, "accuracy", multilabel=False)
    assert difference.p_value() == pytest.approx(expected.pvalue, rel=0.1)
    assert difference.interval() == pytest.approx(tuple(expected.confidence_interval()), abs=0.003)
    assert difference.p_value(3) == pytest.approx(min(3 * difference.p_value(), 1))


def test_where_only_rows_vary_it_is_their_standard_error():
    [ours], [theirs] = simulated(np.random.default_rng(0), 0.02, seeds=1, spread=0, rows=2000)
    gaps = (ours.truth == ours.predicted)[:, 0] * 1.0 - (theirs.truth == theirs.predicted)[:, 0]
    difference = Difference.of([ours] * 5, [theirs] * 5, "accuracy", multilabel=False)
    assert (difference.value, difference.variance**0.5) == pytest.approx(
        (gaps.mean(), stats.sem(gaps)), rel=0.1
    )
    assert Difference.of([ours] * 5, [ours] * 5, "macro_f1", multilabel=False).p_value() == 1


def test_an_average_gains_from_other_tasks_but_not_from_the_same_rows_again():
    part = Difference.of(*simulated(np.random.default_rng(0), 0.02, 5, 0.01, 500), "accuracy", False)
    assert Difference.average([[part] * 4]).interval() == pytest.approx(part.interval())
    assert Difference.average([[part]] * 4).variance == pytest.approx(part.variance / 4)
