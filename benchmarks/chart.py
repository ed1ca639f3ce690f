"""Draw the README's chart from the output of svm.py.

python benchmarks/svm.py | tee race.txt && python benchmarks/chart.py race.txt docs/images/speed.png
"""

import re
import sys
from pathlib import Path

from matplotlib.figure import Figure
from svm_cases import FITS, SEARCHES

results = Path(sys.argv[1]).read_text()
ratios = {name: float(ratio) for name, ratio in re.findall(r"^(\S.*)\n(?:  .*\n)*?  ratio: ([\d.]+)x", results, re.M)}
figure = Figure(figsize=(9, 3.6), dpi=130, layout="constrained")
panels = {"One fit": FITS, "A five-fold grid search": SEARCHES}
for ax, (title, cases) in zip(figure.subplots(1, 2), panels.items(), strict=True):
    names = sorted(cases, key=ratios.get)
    ax.bar_label(ax.barh(names, [ratios[name] for name in names], color="#0072B2"), fmt="%.1fx", padding=3)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(title=title, xlabel="Times as fast as the fastest peer")
    ax.margins(x=0.15)
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[2])
