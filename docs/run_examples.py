"""An MkDocs hook that runs the gallery and the page on plots. Under each block goes what it printed and drew.

So a page's Markdown is the only source of its code, numbers and pictures, and an example that fails stops the build.
The pictures of ``name.md`` are ``name-1.png``, ``name-2.png`` and so on, which other pages may show too.
"""

import contextlib
import io
import re
import tempfile
import warnings
from pathlib import PurePosixPath

import matplotlib.pyplot as plt

PAGES = ("examples/*.md", "plots.md")
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def is_run(path):
    return any(PurePosixPath(path).match(pattern) for pattern in PAGES)


def run_page(markdown, name):
    """The page with its results, and its pictures by file name. The blocks share their variables."""
    namespace, pictures = {"__name__": "example"}, {}

    def with_results(block):
        # Blank lines make a traceback's line numbers those of the page.
        code = compile("\n" * markdown.count("\n", 0, block.start(1)) + block[1], f"{name}.md", "exec")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, namespace)
        parts = [block[0]]
        if text := printed.getvalue().rstrip():
            parts.append(f"```text\n{text}\n```")
        for number in plt.get_fignums():
            plt.figure(number).savefig(picture := io.BytesIO(), dpi=110, bbox_inches="tight")
            pictures[file := f"{name}-{len(pictures) + 1}.png"] = picture.getvalue()
            parts.append(f"![What the code above draws]({file})")
        plt.close("all")
        return "\n\n".join(parts)

    plt.switch_backend("agg")
    plt.close("all")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # a reader should meet none
        return BLOCK.sub(with_results, markdown), pictures


def on_files(files, config):
    from mkdocs.structure.files import File

    for page in files.documentation_pages():
        if is_run(path := PurePosixPath(page.src_uri)):
            page.content_string, pictures = run_page(page.content_string, path.stem)
            for name, content in pictures.items():
                files.append(File.generated(config, str(path.with_name(name)), content=content))
    return files
