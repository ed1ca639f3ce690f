"""The speed and memory of the correlation filters, against plain NumPy and SciPy.

python benchmarks/filters.py [orl] [score] [train] [detect] [memory]

`orl` is the first case of `score` alone.
"""

import resource
import sys
import time
from functools import partial

import numpy as np
from faces import backgrounds, orl, planted_scene
from scipy import fft
from timing import in_own_process, median_seconds

from mercer.filters import MACE, MMCF, MOSSE, OTSDF, FilterBank

# Images, filters and the shape of each. The first is ORL.
SCORING = [
    (400, 40, (112, 92)),
    (1, 40, (112, 92)),
    (2000, 10, (28, 28)),
    (40, 12, (251, 199)),
    (400, 2, (64, 64)),
]


def scoring_case(n_images, n_filters, shape):
    if shape == (112, 92):
        faces = orl()[0]
    else:
        faces = np.random.default_rng(0).random((n_filters, max(5, n_images // n_filters + 1), *shape))
    bank = FilterBank().fit(faces[:, :5].reshape(-1, *shape), np.repeat(np.arange(n_filters), 5))
    return faces.reshape(-1, *shape)[:n_images], bank


def score_ours(*case):
    images, bank = scoring_case(*case)
    return median_seconds(lambda: bank.peaks(images).height)


def score_loop(*case):
    """One inverse transform and a maximum for each pair; neither the spectra nor a sharpness is charged."""
    images, bank = scoring_case(*case)
    spectra, filters = fft.rfft2(images), [fft.rfft2(one.filter_).conj() for one in bank.estimators_]
    return median_seconds(lambda: [[fft.irfft2(x * h, case[2]).max() for h in filters] for x in spectra])


def orl_only():
    score(SCORING[:1])


def score(cases=SCORING):
    for case in cases:
        (ours, got), (loop, expected) = (in_own_process(run, *case) for run in (score_ours, score_loop))
        np.testing.assert_allclose(got, expected, rtol=1e-9)
        print(f"score {case}: {ours:.4f} s, loop {loop:.4f} s, {loop / ours:.1f}x")


def plain_mace(images):
    spectra = fft.fft2(images).reshape(len(images), -1)
    solved = spectra / (abs(spectra) ** 2).mean(axis=0)
    weights = np.linalg.solve(spectra.conj() @ solved.T, np.full(len(images), spectra.shape[1]))
    return fft.ifft2((weights @ solved).reshape(images.shape[1:])).real


def train():
    for shape in [(5, 112, 92), (50, 64, 64), (300, 128, 128)]:
        images = np.random.default_rng(0).random(shape)
        print(f"train {shape}: MACE in NumPy {median_seconds(partial(plain_mace, images))[0]:.4f} s")
        for template in (MACE(), MOSSE(), OTSDF(support="zero-filled")):
            print(f"  {template}: {median_seconds(partial(template.fit, images))[0]:.4f} s")


def detect():
    faces = orl()[0][0, :5]
    fitted = OTSDF().fit(faces)
    for side in (512, 2048):
        scene = planted_scene(faces, backgrounds(), np.random.default_rng(0), side)[0]
        print(f"detect in {side} x {side}: {median_seconds(partial(fitted.detect, scene))[0]:.3f} s")


def train_mmcf():
    rng = np.random.default_rng(0)
    images, y = rng.random((1000, 128, 128)), np.arange(1000) % 2
    images[1::2] += 0.1 * rng.random((128, 128))
    MMCF().fit(images[:, :8, :8], y)
    start = time.perf_counter()
    MMCF().fit(images, y)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def memory():
    seconds, peak = in_own_process(train_mmcf)
    print(f"MMCF on 1,000 x 128 x 128: {seconds:.2f} s, peak of the whole process {peak / 2**20:.0f} MB")


if __name__ == "__main__":
    jobs = {"memory": memory, "score": score, "train": train, "detect": detect}
    for name in sys.argv[1:] or jobs:
        {**jobs, "orl": orl_only}[name]()
