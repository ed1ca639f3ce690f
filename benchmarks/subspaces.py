"""Time PCA, ridge and robust PCA against their peers: `python benchmarks/subspaces.py [WORD ...]`.

A WORD keeps the cases whose name holds it, or is `targets` for the cases that have a speed target; `--ours`
leaves out the peers, and `--float32` gives every contender that type. Beside each time is the
relative difference of that contender's answer from Mercer's. A peer that differs by more than the case allows
is marked ~ and does not count.
"""

import gzip
import importlib.util
import sys
import warnings

import numpy as np
import scipy.io
import scipy.sparse as sp
from timing import DATA, in_own_process, median_seconds

ALPHAS = np.logspace(-3, 3, 20)


def load(name):
    if name == "yale":
        return scipy.io.loadmat(DATA / "classic/yalefaces.mat")["yalefaces"].reshape(-1, 2414).T, None
    if name == "shop":
        return np.load(DATA / "images/shop_frames.npz")["frames"].reshape(157, -1), None
    if name == "mnist":
        images, labels = (
            np.frombuffer(gzip.decompress((DATA / f"bench/mnist-train-{part}-ubyte.gz").read_bytes()), np.uint8)
            for part in ("images-idx3", "labels-idx1")
        )
        return images[16:].reshape(-1, 784) / 255, labels[8:]
    if name == "basehock":
        saved = scipy.io.loadmat(DATA / "bench/BASEHOCK.mat")
        return saved["X"], saved["Y"].ravel()
    if name == "sparse basehock":
        counts, y = load("basehock")
        return sp.csr_array(counts / np.linalg.norm(counts, axis=1, keepdims=True)), y
    if name.startswith("sparse"):
        random, (n, d) = np.random.default_rng(0), map(int, name.split()[1].split("x"))
        X = sp.random_array((n, d), density=10 / d, format="csr", rng=random)
        return X, X @ random.normal(size=d) + random.normal(size=n)
    if name == "housing":
        table = np.loadtxt(DATA / "bench/cal_housing.data.xz", delimiter=",")
        return table[:, :-1], table[:, -1]
    random, (n, d) = np.random.default_rng(0), map(int, name.split("x"))
    X = random.normal(size=(n, d)) / np.arange(1, d + 1) ** 0.5
    return X, X @ random.normal(size=d) + random.normal(size=n)


def pca(library, X, y, count):
    if library == "aoclda":
        from aoclda.factorization import PCA

        X = np.asfortranarray(X)

        def fit():
            model = PCA(n_components=count or min(X.shape))
            model.fit(X)
            return model.sigma[:100]

        return fit
    if library == "faiss":
        import faiss

        def train():
            model = faiss.PCAMatrix(X.shape[1], count)
            model.max_points_per_d = len(X)  # or it would take a sample
            model.train(X)
            return np.sqrt(faiss.vector_to_array(model.eigenvalues)[:count])

        return train
    library, _, solver = library.partition(":")
    PCA = __import__(f"{library}.decomposition", fromlist=["PCA"]).PCA
    return lambda: PCA(count, svd_solver=solver or "auto").fit(X).singular_values_[:100]


def ridge(library, X, y, _):
    Ridge = __import__(f"{library}.linear_model", fromlist=["Ridge"]).Ridge
    return lambda: Ridge(tol=1e-10).fit(X, y).coef_  # a peer iterates on sparse data, and must match


def ridge_cv(library, X, y, cv):
    RidgeCV = __import__(f"{library}.linear_model", fromlist=["RidgeCV"]).RidgeCV
    return lambda: RidgeCV(ALPHAS, cv=cv).fit(X, y).best_score_


def robust_pca(library, X, y, _):
    weight = max(X.shape) ** -0.5
    if library == "mercer":
        from mercer.decomposition import RobustPCA

        return lambda: RobustPCA().fit(X).low_rank_
    from pyrpca import rpca_pcp_ialm

    return lambda: rpca_pcp_ialm(X.T, weight, verbose=False)[0].T  # tall and column-major suits LAPACK


PCA_PEERS = ["sklearn", "sklearn:covariance_eigh", "sklearn:arpack", "sklearnex", "aoclda"]
WIDE_PEERS = ["sklearn", "sklearn:full", "sklearn:arpack", "sklearnex", "aoclda"]
TALL_PEERS = ["sklearn", "sklearnex", "aoclda", "faiss"]
CASES = {
    "pca yale 43": (pca, "yale", 43, PCA_PEERS),
    "pca yale 95%": (pca, "yale", 0.95, ["sklearn", "sklearn:covariance_eigh", "sklearnex"]),
    "pca yale all": (pca, "yale", None, ["sklearn", "sklearn:covariance_eigh", "sklearnex"]),
    "pca wide 50": (pca, "400x10304", 50, WIDE_PEERS),
    "pca wide all": (pca, "400x10304", None, ["sklearn", "aoclda"]),
    "pca mnist 50": (pca, "mnist", 50, TALL_PEERS),
    "pca mnist all": (pca, "mnist", None, ["sklearn", "sklearnex"]),
    "pca narrow": (pca, "500000x8", 2, TALL_PEERS),
    "pca tall 10": (pca, "100000x100", 10, TALL_PEERS),
    "pca tiny": (pca, "150x4", 2, ["sklearn"]),
    "pca sparse text": (pca, "sparse basehock", 10, ["sklearn"]),
    "pca sparse tall": (pca, "sparse 50000x500", 10, ["sklearn", "sklearn:covariance_eigh"]),
    "pca sparse large": (pca, "sparse 20000x5000", 10, ["sklearn"]),
    "ridge sparse text": (ridge, "sparse basehock", None, ["sklearn"]),
    "ridge sparse tall": (ridge, "sparse 50000x500", None, ["sklearn"]),
    "ridge sparse large": (ridge, "sparse 20000x5000", None, ["sklearn"]),
    "ridge fit tiny": (ridge, "150x4", None, ["sklearn"]),
    "ridge fit housing": (ridge, "housing", None, ["sklearn", "sklearnex"]),
    "ridge fit mnist": (ridge, "mnist", None, ["sklearn", "sklearnex"]),
    "ridge fit basehock": (ridge, "basehock", None, ["sklearn"]),
    "ridge 5-fold tiny": (ridge_cv, "150x4", 5, ["sklearn"]),
    "ridge 5-fold housing": (ridge_cv, "housing", 5, ["sklearn"]),
    "ridge 5-fold 10000x500": (ridge_cv, "10000x500", 5, ["sklearn"]),
    "ridge 5-fold wide": (ridge_cv, "500x5000", 5, ["sklearn"]),
    "ridge loo housing": (ridge_cv, "housing", None, ["sklearn"]),
    "ridge loo 10000x500": (ridge_cv, "10000x500", None, ["sklearn"]),
    "ridge loo wide": (ridge_cv, "500x5000", None, ["sklearn"]),
    "robust shop": (robust_pca, "shop", None, ["pyrpca"]),
}
TARGETS = [
    "pca yale 43",
    "pca wide 50",
    "pca mnist 50",
    "ridge 5-fold housing",
    "ridge loo housing",
    "robust shop",
]


def measure(case, library, dtype):
    warnings.simplefilter("ignore")
    prepare, name, option, _ = CASES[case]
    X, y = load(name)
    X = X.astype(dtype) if sp.issparse(X) else np.ascontiguousarray(X, dtype)
    seconds, answer = median_seconds(prepare(library, X, y, option))
    if prepare is robust_pca:
        answer = np.linalg.norm(answer, "nuc") + max(X.shape) ** -0.5 * np.abs(X - answer).sum()
    return seconds, answer


def main(words):
    words = words + TARGETS * ("targets" in words)
    dtype = np.float32 if "--float32" in words else np.float64
    for case, (prepare, _, _, peers) in CASES.items():
        if not any(word in case for word in [word for word in words if word[:2] != "--"] or [""]):
            continue
        ours, expected = in_own_process(measure, case, "mercer", dtype)
        line, equal = f"{case:24} mercer {ours:.4f} s", []
        for peer in [] if "--ours" in words else peers:
            if not importlib.util.find_spec(peer.partition(":")[0]):
                line += f" | {peer} is not installed"
                continue
            seconds, answer = in_own_process(measure, case, peer, dtype)
            difference = np.linalg.norm(answer - expected) / np.linalg.norm(expected)
            close = difference < (1e-3 if prepare is robust_pca else 1e-6)
            equal += [seconds] * bool(close)
            line += f" | {'' if close else '~'}{peer} {seconds:.4f} s ({difference:.0e})"
        print(line + (f" | {min(equal) / ours:.1f}x" if equal else ""), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
