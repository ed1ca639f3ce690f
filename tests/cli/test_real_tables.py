import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mercer.io
from mercer.tuning import Recipe, tune

QUICK = "--grid C=1 --grid gamma=0.1"


@pytest.fixture
def visits(run):
    """Six visits of each of 30 patients in visits.csv. Only knowing the patient tells the outcome."""
    rng, patient = np.random.default_rng(0), np.arange(180) // 6
    values = rng.normal(size=(30, 6))[patient] + rng.normal(size=(180, 6)) / 20
    table = pd.DataFrame(values).add_prefix("x").assign(label=rng.permutation(30)[patient] % 2)
    table.insert(0, "patient", [f"{number:03}" for number in patient])
    table.to_csv("visits.csv", index=False)
    return table


def test_the_error_is_on_new_patients_and_the_advice_overrules_that(run, visits):
    said = run("fit visits.csv --grid C=100 --grid gamma=1").out
    assert said.startswith("Nested CV error on new groups")
    assert "patient: left out (group)" in said and "give --groups none" in said
    assert run("fit visits.csv --grid C=100 --grid gamma=1 --groups none --json").json["error"] == 0
    for option in ("--drop patient", "--groups 1"):
        got = run("fit visits.csv --grid C=100 --grid gamma=1 --json", option).json
        assert (got["groups"], got["n_groups"]) == ("patient", 30) and got["error"] > 0.3


def test_test_data_need_not_name_its_groups_but_must_not_share_them_unnoticed(run, visits):
    visits.drop(columns="patient").to_csv("plain.csv", index=False)
    assert run("fit visits.csv --groups patient --test plain.csv --json", QUICK).json["n_tested"] == 180
    assert run("evaluate visits.mercer plain.csv --json").json["n_tested"] == 180
    assert "30 of the test data's 30 values of 'patient'" in run("fit visits.csv --test visits.csv", QUICK).err


def test_identifiers_come_through_as_they_were_written(run, visits):
    run("fit visits.csv --estimate none", QUICK)
    visits[::-1].assign(visit_id="=A1", note="x").to_csv("new.csv", index=False)
    got = pd.read_csv(io.StringIO(run("predict visits.mercer new.csv").out), dtype=str)
    assert list(got) == ["patient", "visit_id", "prediction"]
    assert (got.patient.tolist(), set(got.visit_id)) == (visits.patient[::-1].tolist(), {"'=A1"})
    assert run("predict visits.mercer new.csv --json").json["patient"][-1] == "000"
    assert run("predict visits.mercer new.csv --no-identifiers").out.startswith("prediction\n")


def test_a_saved_index_gives_the_time_and_comes_through(run, visits):
    days = pd.date_range("2024-01-01", periods=180, name="day")
    visits.drop(columns="patient").set_axis(days).to_parquet("days.parquet")
    assert run("fit days.parquet --estimate hold-out", QUICK).out.startswith("Hold-out error on later rows")
    run("predict days.mercer days.parquet --out found.parquet")
    assert pd.read_parquet("found.parquet").day.tolist() == days.tolist()


@pytest.mark.parametrize("metric", ["error", "auc"])
def test_columns_of_noise_do_not_matter_most(run, metric):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 12))).add_prefix("c")
    table.assign(label=np.where(table.c0 + rng.normal(size=300) / 2 > 0, "yes", "no")).to_csv("noise.csv", index=False)
    lines = run("fit noise.csv --report noise.html --metric", metric, QUICK).out.splitlines()
    assert ["Matters", "most", "c0"] in map(str.split, lines)


def test_a_rare_class_leads_the_result_and_the_report(run):
    rng = np.random.default_rng(0)
    is_fraud = np.arange(500) % 16 == 0
    table = pd.DataFrame({"<b>": rng.normal(size=500) + 1.5 * is_fraud, "noise": rng.normal(size=500)})
    table.assign(label=np.where(is_fraud, "fraud", "fine")).to_csv("pay.csv", index=False)
    got = run("fit pay.csv --report pay.html --json", QUICK).json
    assert (got["metric"], got["positive"]) == ("balanced-error", "fraud") and got["recall"] > 0.6
    assert got["importances"]["<b>"] > 0.15 > got["importances"]["noise"]
    page = Path("pay.html").read_text(encoding="utf-8")
    assert all(part in page for part in ('id="precision"', "<td>&lt;b&gt;</td>", "--metric error"))
    assert "for the class 'fine'" in run("evaluate pay.mercer pay.csv --positive FINE").out
    assert "never predicted: fraud" in run("fit pay.csv --metric error", QUICK).out


@pytest.mark.parametrize("model", ["svm --grid C=10 --grid gamma=0.1", "bayes --grid covariance=shared"])
def test_free_text_is_learned_from(run, model):
    rng, label = np.random.default_rng(0), np.arange(80) % 2
    filler = [f"{a}{b}t" for a in "bcfhm" for b in "aiu"]
    said = [" ".join([*rng.choice(filler, 5), ["poor", "great"][k]]) for k in label]
    pd.DataFrame({"said": said, "label": label}).to_csv("said.csv", index=False)
    assert run("fit said.csv --estimate hold-out --json --model", model).json["error"] == 0
    pd.DataFrame({"said": ["Great, bat!", "a POOR cat, 2 stars"]}).to_csv("new.csv", index=False)
    assert run("predict said.mercer new.csv --json").json == {"prediction": [1, 0]}


def test_classes_that_are_equal_as_numbers_stay_apart(run):
    Path("versions.csv").write_text("x,label\n" + "1,1.1\n2,1.10\n3,1.2\n" * 5)
    got = run("fit versions.csv --task classification --estimate none --json", QUICK).json
    assert got["classes"] == ["1.1", "1.10", "1.2"]


def test_any_parquet_column_can_be_dropped(run, visits):
    odd = {"dose": 0.5, "day": pd.Timestamp("2024-01-01").date(), "lists": [[1, 2]] * 180, "raw": b"\xff"}
    visits.assign(**odd).to_parquet("odd.parquet")
    got = run("fit odd.parquet --estimate none --json", QUICK, *(f"--drop {name}" for name in odd)).json
    assert got["n_groups"] == 30 and run("evaluate odd.mercer odd.parquet --json").json["n_tested"] == 180


def test_a_gap_in_training_is_a_gap_in_parquet_too(run):
    table = pd.DataFrame({"word": ["N/A", "b"] * 10, "label": [0, 1] * 10})
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    run("fit t.csv --estimate none", QUICK)
    outcome = run("predict t.mercer t.parquet --json")
    assert outcome.json["prediction"] == [0, 1] * 10 and "no category" not in outcome.err


def test_a_model_tuned_on_amounts_and_months_as_text_reads_them_from_a_file(run):
    rng = np.random.default_rng(0)
    months = pd.period_range("2020-01", periods=40, freq="M")[rng.permutation(40)]
    mass = rng.uniform(1, 3, 40).round(2)
    table = pd.DataFrame({"mass": [f"{value}kg" for value in mass], "month": months.strftime("%b %Y")})
    table["quarter"] = months.asfreq("Q").astype(str)
    mercer.io.save(model := tune(table, mass, Recipe("ridge"), estimate="none").model, "model")
    table.to_csv("new.csv", index=False)
    np.testing.assert_allclose(run("predict model new.csv --json").json["prediction"], model.predict(table))


def test_public_tables(run, data):
    speech = run("fit", data / "wild/parkinsons.data", "--target status --json").json
    assert speech["n_groups"] == 32 and 0.18 < speech["error"] < 0.3
    heart = run("fit", data / "wild/SAheart.data", "--estimate none --json", QUICK).json
    assert heart["columns"]["row.names"] == "left out (identifier)"
