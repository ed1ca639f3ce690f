import numpy as np
import pandas as pd
import pytest

from mercer.report.luck import _rounded

QUICK = "--model ridge --folds 2 --estimate none"


@pytest.fixture
def doses(tmp_path):
    dose = np.random.default_rng(0).normal(size=60)
    pd.DataFrame({"dose": dose, "outcome": np.where(dose > 0, "well", "ill")}).to_csv(tmp_path / "d.csv", index=False)


def test_the_summary_and_the_report_give_the_p_value_in_words(run, doses, tmp_path):
    outcome = run("fit d.csv --permutations 19 --report d.html", QUICK)
    finding, page = (
        "No shuffle of the labels out of 19 did as well: p = 0.05.",
        (tmp_path / "d.html").read_text("utf-8"),
    )
    assert finding in outcome.out and finding in page and "Histogram of the errors" in page
    assert "Testing against 19 shuffles" in outcome.err


def test_json_has_it_only_on_request(run, doses):
    assert "p_value" not in run("fit d.csv --json", QUICK).json
    result = run("fit d.csv --json --permutations 3", QUICK).json
    assert (result["p_value"], len(result["permutation_test"]["shuffled_errors"])) == (0.25, 3)
    assert "So few shuffles cannot rule luck out" in result["notes"][-1]


@pytest.mark.parametrize("count", ["0", "many", "1000000"])
def test_a_bad_count_is_named(run, doses, count):
    outcome = run("fit d.csv --permutations", count)
    assert outcome.failure and "permutations" in outcome.err


def test_p_is_never_rounded_to_zero_or_across_the_level():
    assert [_rounded(p) for p in (1 / 201, 1 / 100_001, 0.0504, 1.0)] == ["0.005", "0.00001", "0.0504", "1"]
