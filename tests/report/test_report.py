import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_friedman1

from mercer.cli import main

LABELS = ["<b>", "=1+1", "$x_1$", "50%"]
# The page forbids scripts, so the probe goes in a frame around it.
PROBE = """<iframe src="report.html" width="700" height="900" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.body.textContent = JSON.stringify({
    widths: [...page.images].map(image => image.naturalWidth),
    overflow: root.scrollWidth - root.clientWidth,
    headings: [...page.querySelectorAll('#confusion thead th')].map(cell => cell.innerText),
    bold: page.querySelectorAll('b').length,
    text: page.body.innerText,
  })"></iframe>"""


def report(folder, table, *options):
    table.to_csv(folder / "data.csv", index=False)
    files = [
        str(folder / "data.csv"),
        "--out",
        str(folder / "model"),
        "--report",
        str(folder / "report.html"),
    ]
    assert main(["fit", *files, *options]) == 0
    return (folder / "report.html").read_text(encoding="utf-8")


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def test_a_report_on_images_has_every_part_and_needs_no_other_file(tmp_path, capsys):
    page = report(tmp_path, load_digits(as_frame=True).frame[:400], "--test-size", "0.5", "--json")
    result = json.loads(capsys.readouterr().out)
    expected = [
        "result",
        "data",
        "search",
        "confusion",
        "roc",
        "boundary",
        "mistakes",
        "certificate",
        "command",
    ]
    assert sections(page) == expected
    assert f"<strong>{result['test_error']:.2%}</strong> 95% interval {result['error_interval'][0]:.2%}" in page
    assert f"{result['cv_error']:.2%} cross-validated error, optimistic" in page
    assert page.count(" taken for ") == result["n_mistakes"] > 0
    assert re.search(r"is\s+within twice the solver", page)
    assert "--test-size 0.5 --json</code>" in page
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)', page))
    again = [str(tmp_path / name) for name in ("model", "data.csv")]
    assert main(["evaluate", *again, "--report", str(tmp_path / "again.html")]) == 0
    assert sections((tmp_path / "again.html").read_text(encoding="utf-8"))[:4] == [
        *expected[:2],
        *expected[3:5],
    ]


def test_a_report_on_regression(tmp_path):
    X, y = make_friedman1(80, 5, random_state=0)
    page = report(tmp_path, pd.DataFrame(X).add_prefix("x").assign(y=y), "--model", "ridge")
    assert sections(page) == ["result", "data", "importance", "search", "agreement", "mistakes", "command"]


def test_many_classes_get_their_commonest_confusions(tmp_path):
    classes = np.arange(300) // 10
    table = pd.DataFrame({"x": classes * 1.5, "label": [f"c{number}" for number in classes]})
    table.loc[0, "x"] = 7.5
    page = report(tmp_path, table, "--model", "bayes", "--grid", "covariance=shared")
    assert "<tr><td>c0</td><td>c5</td><td>1</td></tr>" in page
    assert "<tr><td>row 1</td><td>c0</td><td>c5</td></tr>" in page


def test_in_a_browser_the_pictures_load_and_labels_stay_text(tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not browser:
        pytest.skip("no Chromium is on PATH")
    classes = np.arange(80) % 4
    points = np.random.default_rng(0).normal(size=(80, 2)) + 2 * classes[:, None]
    table = pd.DataFrame(points, columns=["<script>x</script>", r"$\no$"]).assign(label=np.take(LABELS, classes))
    report(tmp_path, table, "--test-size", "0.5")
    (tmp_path / "probe.html").write_text(PROBE)
    flags = ["--headless", "--dump-dom", "--allow-file-access-from-files", "--no-first-run"]
    flags += [f"--disable-{part}" for part in ("gpu", "quic", "sync", "background-networking", "component-update")]
    flags += [f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        [browser, *flags, (tmp_path / "probe.html").as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=90,
    )
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown.stdout, re.DOTALL)[1]))
    assert len(seen["widths"]) == 3 and min(seen["widths"]) > 500
    assert seen["overflow"] == seen["bold"] == 0
    assert seen["headings"][1:] == sorted(LABELS)
    assert r"<script>x</script>, $\no$" in seen["text"]
