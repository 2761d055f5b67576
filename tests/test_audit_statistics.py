"""Each statistic of the audit against SciPy, statsmodels or a published example."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats import contingency_tables, multitest, proportion

from sc_ray.evaluation.audit.statistics import (
    Resampler,
    holm,
    mcnemar,
    newcombe,
    ordinal_alpha,
    trials_needed,
)
from sc_ray.evaluation.bootstrap import Clusters


@pytest.mark.filterwarnings("ignore::scipy.stats.ConstantInputWarning")
@given(st.lists(st.tuples(st.integers(1, 5), st.floats(0, 10)), min_size=2, max_size=30), st.integers(2, 40))
def test_each_resamples_rho_is_scipys_on_the_drawn_recordings(rows, groups):
    (x, y), keys = np.array(rows).T, pd.Series(np.arange(len(rows)) % groups)
    ours, clusters = Resampler(keys).spearman(np.arange(len(rows)), x, y), Clusters(keys, 1000)
    drawn = np.concatenate([np.ones((1, clusters.count)), *clusters.weights()]).astype(int)[
        :, clusters.numbers
    ]
    for number in (0, 1, 500, 1000):
        expected = stats.spearmanr(x.repeat(drawn[number]), y.repeat(drawn[number])).statistic
        assert ours[number] == pytest.approx(expected, nan_ok=True)


def test_alpha_is_that_of_krippendorffs_example():
    """Four observers and twelve units, from "Computing Krippendorff's Alpha-Reliability" (2011)."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    units, scores = np.array([(at, int(x)) for row in observers for at, x in enumerate(row) if x != "."]).T
    assert ordinal_alpha(units, scores) == pytest.approx(0.815, abs=5e-4)
    assert ordinal_alpha(units, scores * 0) is None
    assert ordinal_alpha(np.arange(3), np.arange(3)) is None


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 20))
def test_rates_are_compared_as_statsmodels_does(first, second, more):
    trials = max(first, second) + more
    expected = proportion.confint_proportions_2indep(first, trials, second, trials, method="newcomb")
    assert newcombe(first / trials, second / trials, trials) == pytest.approx(expected, abs=1e-6)
    assert mcnemar(first, second) == pytest.approx(
        contingency_tables.mcnemar([[1, first], [second, 1]]).pvalue
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_holms_adjustment_is_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multitest.multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
def test_the_clips_needed_give_80_percent_power(rate):
    power = proportion.power_proportions_2indep(0.2, rate - 0.1, trials_needed(rate, 0.2)).power
    assert power == pytest.approx(0.81, abs=0.015)
