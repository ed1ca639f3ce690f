import io
import sys
import threading

import numpy as np
import pytest
from sklearn.base import BaseEstimator

from mercer.svm import SVC
from mercer.tuning import Axis, Recipe, SearchOptions, display, forecast, search_grid, tune

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 2))
Y = X[:, 0] > 0


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    for module in display, forecast:
        monkeypatch.setattr(module, "working_clock", lambda: now[0])
    return now


@pytest.mark.parametrize(
    ("seconds", "words"), [(0.2, "1 second"), (119, "120 seconds"), (754, "13 minutes"), (9e4, "25 hours")]
)
def test_a_duration_is_rough(seconds, words):
    assert display.duration(seconds) == f"about {words}"


def test_a_log_gets_a_few_lines_with_the_time_left(clock, capsys):
    with display.display() as report:
        for clock[0] in range(3601):
            report("Fitting", clock[0], 3600)
        report("Saving", 0, 0)
    lines = capsys.readouterr().err.splitlines()
    assert lines[:2] == ["Fitting...", "Fitting: 0%, about 60 minutes left"] and lines[-1] == "Saving..."
    assert 10 < len(lines) < 30


def test_work_that_counts_afresh_is_timed_afresh(clock, capsys):
    with display.display() as report:
        for clock[0], done in (0, 0), (1000, 9), (1000, 1), (1020, 2):
            report("Fitting", done, 10)
    assert capsys.readouterr().err.splitlines()[-1].startswith("Fitting: 20%, about 80 seconds")


def test_a_terminal_gets_a_bar_with_the_time_left(clock, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with display.display() as report:
        for clock[0], done in (0, 0), (100, 1):
            report("Fitting", done, 4)
    assert "25%" in terminal.getvalue() and "about 5 minutes left" in terminal.getvalue()


def test_python_shows_progress_only_on_request(capsys):
    recipe = Recipe(grid={"C": [1], "gamma": [1]})
    quiet = tune(X, Y, recipe, SearchOptions(progress=False), estimate="hold-out")
    assert capsys.readouterr() == ("", "")
    shown = tune(X, Y, recipe, SearchOptions(progress=True), estimate="hold-out")
    assert capsys.readouterr().err.endswith("Fitting on 80 rows...\n")
    assert shown.assessment.method == "hold-out" and shown.assessment.error == quiet.assessment.error
    search_grid(SVC(), {"C": Axis([1, 2])}, X, Y, SearchOptions(progress=True))
    assert capsys.readouterr() == ("", "Searching on 80 rows...\n")


def test_a_long_fit_is_reported_against_its_forecast_until_it_is_overdue(clock, monkeypatch):
    class Square(BaseEstimator):
        def fit(self, X, y):
            clock[0] += (len(y) / 1000) ** 2

    monkeypatch.setattr(forecast, "_TICK", 0.001)
    heard, threads, y = [], threading.active_count(), np.zeros(40_000)
    with forecast.timed(lambda *at: heard.append(at), Square(), y[:, None], y):
        clock[0] += 400
        while heard[-1][0] == 0:
            pass
        assert heard[-1] == (400_000, 1_600_000)
        clock[0] += 2000
        while heard[-1] != (0, 0):
            pass
    assert threading.active_count() == threads
