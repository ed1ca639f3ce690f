"""Every Python example of the manual runs, page by page: here, or for the pages with pictures in ``make docs``."""

import io
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
hook = SimpleNamespace(**runpy.run_path(ROOT / "docs/run_examples.py"))
PAGES = {
    page.stem: text
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if hook.BLOCK.search(text := page.read_text(encoding="utf-8")) and not hook.is_run(page.as_posix())
}


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page):
    hook.run_page(PAGES[page], page)


def test_what_a_block_prints_and_draws_goes_under_it():
    first, second = "```python\nx = 6\n```", "```python\nfrom mercer import plot\nprint(7 * x)\nplot.spectrum([x])\n```"
    page, pictures = hook.run_page(f"{first}\nText\n{second}\nEnd", "it")
    assert page == f"{first}\nText\n{second}\n\n```text\n42\n```\n\n![What the code above draws](it-1.png)\nEnd"
    assert Image.open(io.BytesIO(pictures["it-1.png"])).width > 500


def test_a_failing_example_names_its_page_and_line():
    with pytest.raises(ZeroDivisionError) as failure:
        hook.run_page("# Title\n\n```python\nx = 0\n1 / x\n```", "it")
    assert (Path(failure.traceback[-1].path).name, failure.traceback[-1].lineno + 1) == ("it.md", 5)


def test_the_page_on_plots_shows_each_plot():
    from mercer import plot

    code = "".join(hook.BLOCK.findall((ROOT / "docs/plots.md").read_text(encoding="utf-8")))
    assert [name for name in plot.__all__ if name.islower() and f"plot.{name}(" not in code] == []
