"""A pytest plugin that runs scikit-learn's SVM tests on Mercer's classes."""

import pytest
import sklearn.svm
from packaging.version import Version

import mercer.svm

for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
    setattr(sklearn.svm, name, getattr(mercer.svm, name))

EXCEPTIONS = {
    "test_tweak_params": "private: it sets _dual_coef_",
    "test_svc_raises_error_internal_representation": "private: it sets _n_support",
    "test_probability_raises_futurewarning": "deprecation: we keep probability=True",
    "test_svc_nusvc_probA_probB_deprecated": "deprecation: we keep probA_ and probB_",
    "test_negative_weights_svc_leave_just_one_label[mask-label-1-NuSVC": "wording: we name the single class, not nu",
    "test_negative_weights_svc_leave_just_one_label[mask-label-2-NuSVC": "wording: we name the single class, not nu",
    "test_bad_input": "corrected: a model fitted on dense rows predicts sparse ones",
    "test_svr_errors": "corrected: a kernel of the wrong shape is refused at the fit, not at prediction",
    "test_custom_kernel_not_array_input[SVC]": "corrected: we predict against the support vectors alone, and this "
    "test's kernel is wrong unless both of its arguments are the same list",
}
if Version(sklearn.__version__) < Version("1.9"):
    for weights in ("zero", "negative"):
        EXCEPTIONS[f"test_negative_sample_weights_mask_all_samples[weights-are-{weights}-NuSVC"] = (
            "wording: we name the weights, as later releases do"
        )


def pytest_collection_modifyitems(items):
    for item in items:
        for start, reason in EXCEPTIONS.items():
            if item.name.startswith(start):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
