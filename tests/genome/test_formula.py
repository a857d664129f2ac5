from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mutations.genome import formula
from mutations.genome.comparison import compare
from mutations.genome.fitness import Scores
from mutations.genome.resampling import Sample
from tests.genome.cohorts import TASKS, attempt, cohort, crowd, visit


def test_a_case_worked_out_on_paper_rounds_its_halves_up():
    attempts = [
        attempt("a", ms=1_000),
        attempt("a", ms=3_000, clicks=8),
        attempt("b", ms=400, clicks=2),
        attempt("b", ms=500, errors=2),
        attempt("b", ms=9_000, clicks=16),
        attempt("b", won=False, clicks=16),
        attempt("c", won=False, clicks=0, errors=1),
        attempt("c", won=False),
    ]
    baseline = cohort("1", [visit(number, [each]) for number, each in enumerate(attempts)])

    numbers = compare(baseline, cohort("2", crowd("p", 3, winners=3))).numbers

    assert numbers.baseline == Scores(
        score=65,  # 18.9 + 18.75 + 9.45 + 10.05 + 7.5 = 64.65
        components={
            "task_completion": 63,  # 5 / 8
            "navigation_efficiency": 75,  # (5 + 1/2 + 1/4 + 1/4) / 8
            "error_rate": 63,  # 1 - 3 / 8
            "feature_discovery": 67,  # 2 / 3
            "median_duration": 50,  # (1/2 + 1 + 0) / 3
        },
    )
    assert (numbers.evolved.score, numbers.delta) == (100, 35)


def test_a_score_of_exactly_a_half_rounds_up():
    assert formula.score(dict(zip(formula.WEIGHTS, (0, 2, 0, 0, 0), strict=True))) == 1
    assert formula.score(dict(zip(formula.WEIGHTS, (95, 96, 100, 100, 100), strict=True))) == 98


def test_a_half_that_floats_would_lose_is_kept():
    attempts = [attempt(won=number < 29) for number in range(200)]
    assert formula.components(attempts, TASKS)["task_completion"] == Fraction(29, 2)


def test_more_errors_than_attempts_score_zero_and_an_instant_success_scores_full():
    found = formula.components([attempt(errors=5, ms=0)], TASKS[:1])
    assert (found["error_rate"], found["median_duration"]) == (0, 100)


ATTEMPTS = st.builds(
    attempt,
    st.sampled_from("abc"),
    won=st.booleans(),
    clicks=st.integers(0, 30),
    errors=st.integers(0, 2),
    ms=st.integers(0, 5_000),
)


@given(st.lists(st.tuples(ATTEMPTS, st.integers(0, 3)), max_size=20), ATTEMPTS)
def test_a_resample_equals_the_exact_formula_over_repeated_attempts(drawn, one):
    drawn = [*drawn, (one, 1)]
    visits = [visit(number, [each]) for number, (each, _) in enumerate(drawn)]
    sample = Sample(cohort("1", visits), TASKS, {str(n): n for n in range(len(drawn))})

    fast = sample.redrawn(np.array([times for _, times in drawn]))

    exact = formula.components([each for each, times in drawn for _ in range(times)], TASKS)
    assert {name: fast[name] for name in exact} == pytest.approx(exact, abs=1e-6)
