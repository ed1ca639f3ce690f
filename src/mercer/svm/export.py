"""LIBSVM's model format."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._contract.gate import plain
from mercer.kernels import RBF, Linear, Polynomial, Sigmoid
from mercer.svm.base import BaseSVM
from mercer.svm.classifiers import SVC, BaseSVC, NuSVC
from mercer.svm.one_class import OneClassSVM
from mercer.svm.regressors import SVR, NuSVR

_TYPES = {SVC: "c_svc", NuSVC: "nu_svc", OneClassSVM: "one_class", SVR: "epsilon_svr", NuSVR: "nu_svr"}
_KERNELS = {
    Linear: "linear",
    Polynomial: "polynomial",
    RBF: "rbf",
    Sigmoid: "sigmoid",
    type(None): "precomputed",
}


def _numbers(values: Any) -> str:
    return " ".join(map(repr, np.asarray(values).tolist()))


def _labels(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind not in "biuf" or np.abs(classes.astype(float)).max() >= 2**31:
        raise ValueError(
            f"LIBSVM's labels are 32-bit integers, and these are {classes.tolist()}. Fit on integer codes."
        )
    return classes.astype(np.int64)


def to_libsvm(model: BaseSVM) -> str:
    """The text of a LIBSVM model file that predicts as ``model`` does. Features count from 1."""
    model._check_fitted()
    kernel: Any = model.kernel_
    if type(kernel) not in _KERNELS or (kernel is not None and kernel.measure.widths):
        raise ValueError(f"LIBSVM has no kernel like {kernel!r}. It has {', '.join(_KERNELS.values())}, of one width.")
    mixture, intercepts, _ = model._expansion()
    lines = [f"svm_type {next(name for kind, name in _TYPES.items() if isinstance(model, kind))}"]
    lines.append(f"kernel_type {_KERNELS[type(kernel)]}")
    if kernel is not None:
        formula = kernel.formula()
        lines += [f"degree {formula.degree}", f"gamma {formula.gain!r}", f"coef0 {formula.constant!r}"]
    lines += [
        f"nr_class {max(len(model.n_support_), 2)}",
        f"total_sv {len(model.support_)}",
        f"rho {_numbers(-intercepts)}",
    ]
    if isinstance(model, BaseSVC):
        lines.append(f"label {_numbers(_labels(model.classes_))}")
        if len(model.probA_):
            lines += [f"probA {_numbers(model.probA_)}", f"probB {_numbers(model.probB_)}"]
        lines.append(f"nr_sv {_numbers(model.n_support_)}")
    lines.append("SV")
    vectors = sp.csr_array(plain(model.support_vectors_, "support_vectors_"))
    for position, weights in enumerate(mixture.weights.T):
        if kernel is None:
            entries = [f"0:{model.support_[position] + 1}"]
        else:
            span = slice(*vectors.indptr[position : position + 2])
            pairs = zip(vectors.indices[span].tolist(), vectors.data[span].tolist(), strict=True)
            entries = [f"{feature + 1}:{value!r}" for feature, value in pairs]
        lines.append(" ".join([_numbers(weights), *entries]))
    return "\n".join(lines) + "\n"
