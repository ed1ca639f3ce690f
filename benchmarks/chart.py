"""Draw the README's chart from the output of svm.py.

python benchmarks/svm.py drawn-fits drawn-searches --seed N [N ...] | tee race.txt
python benchmarks/chart.py race.txt docs/images/speed.png
"""

import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

fits, searches = Path(sys.argv[1]).read_text().split("drawn-fits: geometric mean", 1)
figure = Figure(figsize=(9, 5.6), dpi=130, layout="constrained")
panels = {"One fit": fits, "A five-fold grid search": searches}
for ax, (title, results) in zip(figure.subplots(1, 2, gridspec_kw={"wspace": 0.06}), panels.items(), strict=True):
    found = re.findall(r"^(\d\S* x \d+, \d+ classes).*\n(?:  .*\n)*?  ratio: ([\d.]+)x", results, re.M)
    ratios = {name.replace(" x ", " × "): float(ratio) for name, ratio in found}
    names = sorted(ratios, key=ratios.get)
    ax.bar_label(ax.barh(names, [ratios[name] for name in names], color="#0072B2"), fmt="%.1fx", padding=3)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(title=title, xlabel="Times as fast as the fastest peer")
    ax.margins(x=0.2)
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[2])
