"""The switch for bounds checks. It is read on import, so each setting gets a process of its own."""

import json
import os
import subprocess
import sys

import pytest

# Each array is a view with room on both sides, so an overrun that goes unchecked harms nothing.
SWEEPS = """
import json
import numpy as np
from mercer._machine import simd
from mercer._machine.jit import inlined, jit

N = simd.VECTOR_BYTES // 8
WIDE = simd.WIDE_BYTES // 8

@inlined
def element(array, at):
    return array[at]

@jit
def touch(how, array, at, other):
    vector = simd.spread(other, 1.0)
    if how == 0:
        vector = simd.load(array, at)
    elif how == 1:
        other[0] = simd.total(simd.load_wide(array, at))
    elif how == 2:
        simd.store(array, at, vector)
    elif how == 3:
        simd.add_into(array, at, vector)
    elif how == 4:
        other[0] = simd.item(array, at)
    elif how == 5:
        vector = simd.load_some(array, at, 2)
    elif how == 6:
        simd.transpose(array, at, N, other, 0, N, 2)
    elif how == 7:
        simd.transpose(other, 0, N, array, at, N, 2)
    elif how == 8:
        other[0] = element(array, at)
    simd.prefetch(array, 1 << 20)
    return simd.total(vector)

def raises(how, array, at):
    try:
        touch(how, array, at, np.zeros(N * N))
    except IndexError:
        return True
    return False

spans = dict(
    load=N, load_wide=WIDE, store=N, add_into=N, item=1, load_some=2,
    transpose_from=N * (N - 1) + 2, transpose_to=2 * N, indexing=1,
)
view, strided = np.zeros(900)[300:400], np.zeros(900)[300:500:2]
print(json.dumps({
    name: dict(
        first=raises(how, view, 0),
        last=raises(how, view, 100 - span),
        before=raises(how, view, -101 if name == "indexing" else -1),
        beyond=raises(how, view, 101 - span),
        strided=raises(how, strided, 0),
    )
    for how, (name, span) in enumerate(spans.items())
}))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Off, on and off again, over one cache."""
    folder = tmp_path_factory.mktemp("sweeps")
    (folder / "sweeps.py").write_text(SWEEPS)

    def run(setting):
        environment = os.environ | {"MERCER_BOUNDS_CHECKS": setting, "NUMBA_CACHE_DIR": str(folder)}
        return json.loads(subprocess.check_output([sys.executable, "-c", "import sweeps"], env=environment, cwd=folder))

    return [run(setting) for setting in "010"]


def test_the_switch_catches_an_overrun_by_one_element_and_nothing_less(outcomes):
    assert len(outcomes[1]) == 9
    for name, raised in outcomes[1].items():
        expected = {"first": False, "last": False, "before": True, "beyond": True, "strided": name != "indexing"}
        assert raised == expected, name


def test_checked_code_is_never_loaded_without_the_switch(outcomes):
    assert outcomes[0] == outcomes[2]
    assert not any(any(raised.values()) for raised in outcomes[0].values())
