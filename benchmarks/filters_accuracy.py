"""How well each correlation filter identifies, verifies, locates and detects faces.

python benchmarks/filters_accuracy.py [table] [pose] [tune] [detect]
"""

import sys

import numpy as np
from faces import backgrounds, coil, orl, pie, planted_scene
from scipy import ndimage
from sklearn.neighbors import KNeighborsClassifier

from mercer.filters import ASEF, ECPSDF, MACE, MMCF, MOSSE, OTSDF, FilterBank
from mercer.metrics import equal_error_rate

FILTERS = [ECPSDF, MACE, OTSDF, MOSSE, ASEF, MMCF]
CONDITIONS = {
    "clean": (0, 0),
    "shifted": (0.1, 0),
    "shifted, noisy": (0.1, 0.3),
}  # share of a side, of the sd
LEVELS = [0.001, 0.01, 0.1, 0.5]
GRIDS = {
    OTSDF: [{"alpha": alpha} for alpha in LEVELS],
    MOSSE: [{"sigma": sigma, "delta": delta} for sigma in (0, 0.5, 1, 2) for delta in LEVELS],
    ASEF: [{"sigma": sigma, "delta": delta} for sigma in (0, 0.5, 1, 2) for delta in LEVELS],
    MMCF: [{"alpha": alpha, "C": C} for C in (0.1, 1, 10) for alpha in LEVELS],
}


def flatten(faces):
    return faces.reshape(-1, *faces.shape[2:]), np.repeat(np.arange(len(faces)), faces.shape[1])


def protocol(faces, training):
    """The training images, and under each condition the test images with their labels and true shifts."""
    rng = np.random.default_rng(0)
    images, labels = flatten(np.delete(faces, training, axis=1))
    tests = []
    for share, noise in CONDITIONS.values():
        reach = np.round(share * np.array(images.shape[1:])).astype(int)
        shifts = rng.integers(-reach, reach + 1, (len(images), 2))
        moved = [ndimage.shift(x, s, order=0, mode="nearest") for x, s in zip(images, shifts, strict=True)]
        tests.append((moved + rng.normal(0, noise * images.std(), images.shape), labels, shifts))
    return flatten(faces[:, training]), tests


def errors(template, training, tests):
    """For each test: identification error (%), equal error rate (%), median localisation error (pixels)."""
    bank = FilterBank(template).fit(*training)
    for images, labels, shifts in tests:
        scores, found = bank.class_scores(images), bank.peaks(images).shift
        own = labels[:, None] == bank.classes_
        yield (
            100 * np.mean(scores.argmax(axis=1) != labels),
            100 * equal_error_rate(own.ravel(), scores.ravel()).rate,
            np.median(np.linalg.norm(found[own] - shifts, axis=1)),
        )


def print_header(*names):
    print("\n| " + " | ".join(names) + " |\n" + "| --- " * len(names) + "|")


def table():
    for name, load in (("PIE", pie), ("ORL", orl)):
        data = protocol(*load())
        print_header(name, *CONDITIONS)
        for template in [kind() for kind in FILTERS] + [OTSDF(support="zero-filled")]:
            cells = ["{:.1f} / {:.1f} / {:.1f}".format(*row) for row in errors(template, *data)]
            print(f"| `{template}` | " + " | ".join(cells) + " |")


def pose():
    print_header("Identification error (%)", "Nearest neighbour", *(f"`{kind.__name__}`" for kind in FILTERS))
    for name, load in (("COIL-20, turning", coil), ("ORL, changing pose", orl), ("PIE, changing light", pie)):
        (images, labels), ((tested, truth, _), *_) = protocol(*load())
        nearest = KNeighborsClassifier(1).fit(images.reshape(len(images), -1), labels)
        scores = [nearest.score(tested.reshape(len(tested), -1), truth)]
        scores += [FilterBank(kind()).fit(images, labels).score(tested, truth) for kind in FILTERS]
        print(f"| {name} | " + " | ".join(f"{100 * (1 - score):.1f}" for score in scores) + " |")


def tune():
    sets = [protocol(*load()) for load in (pie, orl)]
    print_header("Mean of identification error and EER (%)", "PIE", "ORL")
    for kind, grid in GRIDS.items():
        for parameters in grid:
            means = [np.array(list(errors(kind(**parameters), *data)))[:, :2].mean() for data in sets]
            print(f"| {kind.__name__} {parameters} | {means[0]:.2f} | {means[1]:.2f} |", flush=True)


def detect():
    faces, clutter = orl()[0], backgrounds()
    print_header("Filter", "Faces", "Found within 1 pixel", "Within 10", "False detections a scene")
    for kind in FILTERS:
        filters = [kind().fit(person[:5]) for person in faces]
        for name, shown in (("training", faces[:, :5]), ("other", faces[:, 5:])):
            rng = np.random.default_rng(0)
            misses, false = [], 0
            for fitted, targets in zip(filters, shown, strict=True):
                scene, corners = planted_scene(targets, clutter, rng)
                distances = abs(fitted.detect(scene).positions[:, None] - corners).max(axis=2)
                misses.extend(distances.min(axis=0, initial=len(scene)))
                false += (distances.min(axis=1) > 10).sum()
            near = [f"{np.mean(np.less_equal(misses, pixels)):.1%}" for pixels in (1, 10)]
            print(f"| `{kind.__name__}` | {name} | {near[0]} | {near[1]} | {false / len(faces):.2f} |")


if __name__ == "__main__":
    for job in (table, pose, tune, detect):
        if job.__name__ in (sys.argv[1:] or ["table", "pose", "detect"]):
            job()
