"""Support vector machines: drop-ins for the kernel classes of ``sklearn.svm``."""

from mercer.dual import PrecisionError
from mercer.kernels.definite import IndefiniteKernelWarning
from mercer.svm.classifiers import SVC, NuSVC
from mercer.svm.export import to_libsvm
from mercer.svm.inspection import BinaryMachine, Certificate, Margins, binary_machines, certify, margins
from mercer.svm.margin_search import NotSeparableError
from mercer.svm.one_class import OneClassSVM
from mercer.svm.regressors import SVR, NuSVR

__all__ = [
    "SVC",
    "SVR",
    "BinaryMachine",
    "Certificate",
    "IndefiniteKernelWarning",
    "Margins",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "PrecisionError",
    "binary_machines",
    "certify",
    "margins",
    "to_libsvm",
]
