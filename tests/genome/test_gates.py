import pytest

from mutations.genome.comparison import compare
from mutations.genome.gates import Commits
from mutations.observations.evidence import Boundary
from tests.genome.cohorts import TASKS, attempt, cohort, crowd, visit

COMMITS = Commits("a" * 40, "b" * 40)
THREE = crowd("p", 3, winners=2)


def pair(tasks=TASKS):
    return {
        "baseline": cohort("1", THREE, tasks, boundary=Boundary(commit=COMMITS.baseline)),
        "evolved": cohort("2", THREE, tasks, boundary=Boundary(commit=COMMITS.evolved)),
    }


def failed(cohorts, commits=COMMITS, **changes):
    changed = {side: cohorts[side].model_copy(update=fields) for side, fields in changes.items()}
    fitness = compare(**cohorts | changed, commits=commits)
    assert (fitness.numbers is None) == bool(fitness.failures)
    return [failure.gate for failure in fitness.failures]


def test_three_people_a_side_pass_every_gate():
    assert failed(pair()) == []


@pytest.mark.parametrize(
    ("gate", "change"),
    [
        ("different_study", {"study": "other"}),
        ("different_study", {"target": "other"}),
        ("different_tasks", {"task_set_hash": "0" * 64}),
        ("same_version", {"app_version": "1"}),
    ],
)
def test_cohorts_that_cannot_be_compared_fail_one_gate(gate, change):
    assert failed(pair(), evolved=change) == [gate]


@pytest.mark.parametrize("side", ["baseline", "evolved"])
@pytest.mark.parametrize(
    ("gate", "change"),
    [
        ("commit", {"boundary": Boundary(commit="c" * 40)}),
        ("commit", {"boundary": Boundary()}),
        ("task_coverage", {"figures": [visit(n, [attempt("a"), attempt("b")]) for n in range(3)]}),
        ("sessions", {"sessions": 2}),
        ("participants", {"participants": 2}),
    ],
)
def test_each_cohort_gate_fails_alone_and_names_its_side(side, gate, change):
    assert failed(pair(), **{side: change}) == [f"{side}_{gate}"]


def test_attempts_outside_the_study_do_not_make_up_the_three():
    figures = [visit(1, [attempt("a"), attempt("a"), attempt("elsewhere")])]
    assert failed(pair(TASKS[:1]), evolved={"figures": figures}) == ["evolved_attempts"]


def test_a_cohort_without_events_is_named_beside_the_other_cohorts_failures():
    found = failed(pair() | {"evolved": None}, baseline={"sessions": 1})
    assert found == ["baseline_sessions", "evolved_no_events"]


def test_another_class_is_compared_only_outside_an_execution_and_is_labelled():
    synthetic = {"evidence_class": "synthetic", "boundary": Boundary()}
    cohorts = {side: each.model_copy(update=synthetic) for side, each in pair().items()}

    assert "synthetic evidence" in compare(**cohorts).limitations[0]
    assert {"baseline_not_measured", "evolved_not_measured"} <= set(failed(cohorts))
    assert failed(pair(), None, evolved=synthetic) == ["different_class"]
