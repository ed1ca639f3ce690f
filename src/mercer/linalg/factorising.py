"""The singular value decomposition that the subspace and least-squares methods share.

For the upright matrix A = L·diag(s)·Sᵀ, AᵀA = S·diag(s²)·Sᵀ gives the values s and the short vectors S, and the long
vectors are L = A·S/s. A value is *strong* if that resolves it, and otherwise *weak*.

It starts from the smaller Gram matrix, which is fast but squares the condition number. Directions too weak
for that to resolve are measured again on the data itself, by an SVD. If some are too weak even for that, and the rows
or columns differ so much in size that they may still be real, it starts again by the method of ``graded``.
Columns in large units are common, so two shortcuts first reduce such data to a small matrix, where they can.
"""

import numpy as np

from mercer._machine.memory import require_memory
from mercer._machine.threads import single_threaded_blas
from mercer.linalg.centring import Centred
from mercer.linalg.eigen import TINY_ORDER, lanczos, lanczos_pays, leading_eigenpairs
from mercer.linalg.graded import EVEN, Factor, arithmetic_noise, graded_svd
from mercer.linalg.interruption import factored, interruptibly, matmul
from mercer.linalg.lapack import THREADED_FROM, blas_threads_for
from mercer.linalg.rounding import (
    CANCELLED,
    EPSILON,
    GRAM_RESOLUTION,
    SINGLE_EPSILON,
    is_blur,
    squared_blur,
    uncertainty,
)
from mercer.linalg.sparse_centring import SparseCentred
from mercer.linalg.spectrum import Spectrum, completion, count_for_share, orthonormal_to
from mercer.linalg.tridiagonal import Tridiagonal

_SVD_RESOLUTION = 1e-7  # an SVD gives about nine digits of a singular value that is this share of the greatest
_UNEVEN = 1e5  # and as many of each row and column, if none is this many times smaller than the greatest entry
_LEAK_MATTERS = 1e-6  # to a singular value below this share of the greatest
_MISFIT, _MOST_ROUNDS = 1e-10, 12  # what a triplet may leave of its equation, and how often to try for that


def factorise(data: Centred, keep: float | None = None, gram: np.ndarray | None = None) -> Spectrum:
    """The singular value decomposition of a centred matrix, as far as it is needed.

    Parameters
    ----------
    data : Centred
    keep : int or float, optional
        How many triplets are needed at least, or what share of the sum of squares. By default, all. With a
        share, the first value beyond it is found too.
    gram : ndarray, optional
        ``data.gram()``, if it is known.
    """
    count = data.short if keep is None or isinstance(keep, float) else min(int(keep), data.short)
    if (
        gram is None
        and isinstance(data, SparseCentred)
        and lanczos_pays(data.short, count // 4)
        and not data.gram_pays(100 + 10 * count)
    ):
        with single_threaded_blas():
            found = lanczos(data.normal_times, data.short, count)
        if spectrum := _if_resolved(data, *found, data.squared_norm()) or _beside_large_columns(data, count):
            return spectrum
        count = data.short
    gram = data.gram()[0] if gram is None else gram
    total = float(gram.trace())
    live = gram.diagonal().nonzero()[0]  # a constant feature needs no arithmetic
    if not len(live):
        return Spectrum(data, np.zeros(data.short), np.eye(data.short), 0.0, 0, np.empty((data.long, 0)))
    block = gram if len(live) == data.short else gram.T[np.ix_(live, live)].T

    def embedded(squares: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if block is gram:
            return squares, vectors
        padded = np.zeros((data.short, len(squares)), order="F")
        padded[live] = vectors
        return squares, padded

    share = keep if isinstance(keep, float) else None
    if share and len(live) >= 1000:
        # A few large eigenvalues show in the norm, and may be all that the share needs.
        guess = len(live) // 40
        if (share * total / np.linalg.norm(block)) ** 2 < guess / 4:
            squares, vectors = leading_eigenpairs(block, guess)
            enough = count_for_share(squares, total, share) < guess
            if enough and (spectrum := _if_resolved(data, *embedded(squares, vectors), total)):
                return spectrum
    elif lanczos_pays(len(live), count):
        found = embedded(*leading_eigenpairs(block, count))
        if spectrum := _if_resolved(data, *found, total) or _beside_large_columns(data, count):
            return spectrum
        count = data.short
    elif len(live) <= min(count, TINY_ORDER if share else THREADED_FROM - 1):  # one call gives the whole spectrum
        return _completed(data, *embedded(*leading_eigenpairs(block, len(live))), gram)
    reduced = Tridiagonal(block)
    if share:
        count = count_for_share(reduced.values, total, share) + 1
    if count < len(live) and (spectrum := _if_resolved(data, *embedded(*reduced.leading(count)), total)):
        return spectrum
    return _completed(data, *embedded(*reduced.leading(len(live))), gram)


def _if_resolved(data: Centred, squares: np.ndarray, vectors: np.ndarray, total: float) -> Spectrum | None:
    if squares[-1] <= GRAM_RESOLUTION * squares[0]:
        return None
    return Spectrum(data, np.sqrt(squares), vectors, total, len(squares), np.empty((data.long, 0)))


def _beside_large_columns(data: Centred, count: int) -> Spectrum | None:
    """The leading triplets of data in which a few columns, such as timestamps, hide the others from the Gram matrix.

    Those columns all but fix the first triplets, and the next are nearly those of what the others have outside their
    span. So the data are factorised on those few directions, and on more until each triplet is true of the whole.
    """
    if not (parts := data.split(EVEN)):
        return None
    large, block, rest = parts
    own, size = factorise(block), rest.shape[1]
    if own.rank < block.shape[1] or not lanczos_pays(size, count // 4):
        return None  # a dependence among them needs judging with all the data
    Q = own.left_vectors(own.rank)

    def outside(vector: np.ndarray) -> np.ndarray:
        image = rest.dot(vector[:, None])
        return rest.transposed_dot(image - Q @ (Q.T @ image))[:, 0]

    with single_threaded_blas():
        squares, basis = lanczos(outside, size, count)
        more = rest.transposed_dot(Q)
        if squares[max(count - own.rank, 1) - 1] <= GRAM_RESOLUTION * max(squares[0], np.square(more).sum()):
            return None
        for _ in range(_MOST_ROUNDS):
            if basis.shape[1] + more.shape[1] > min(size, data.short) // 2:
                break
            basis = np.c_[basis, orthonormal_to(basis, more, basis.shape[1] + more.shape[1])]
            images = rest.dot(basis)
            reduced = np.c_[block.X, images / np.where(data.root > 0, data.root, 1)[:, None]]
            mean = None if data.is_centred else np.r_[block.mean, np.zeros(basis.shape[1])]
            inner = factorise(Centred(reduced, data.weights, None, mean, None))
            if inner.rank < count:
                break
            U, values = inner.left_vectors(count), inner.values[:count]
            more = rest.transposed_dot(U)
            more -= basis @ (basis.T @ more)
            if not (more := more[:, np.linalg.norm(more, axis=0) > _MISFIT * values]).size:
                V, coordinates = np.empty((len(large), count)), inner.right_vectors(count)
                V[large], V[~large] = coordinates[: own.rank], basis @ coordinates[own.rank :]
                unseen = max(rest.squared_norm() - np.square(images).sum(), 0) + np.square(inner.values[count:]).sum()
                long, short = (U, V) if data.tall else (V, U)
                return Spectrum(data, values, short, float(values @ values + unseen), 0, long, None, unseen)
    return None


def _completed(data: Centred, squares: np.ndarray, vectors: np.ndarray, gram: np.ndarray) -> Spectrum:
    """The whole spectrum, from the eigenpairs of the Gram matrix's non-zero rows and columns."""
    n_strong = int(np.count_nonzero(squares > GRAM_RESOLUTION * squares[0]))
    values, diagonal = np.zeros(data.short), gram.diagonal()
    values[:n_strong] = np.sqrt(squares[:n_strong])
    long_vectors = np.empty((data.long, 0))
    if n_strong < len(squares):
        if spectrum := _in_even_units(data, gram):
            return spectrum
        least = squares[-1 - (data.is_centred and not data.tall and len(squares) > 1)]
        if least < _SVD_RESOLUTION**2 * squares[0] and data.unevenness > _UNEVEN:
            return _graded(data)  # as it would after measuring
        weak_values, long_vectors = _remeasure(data, squares[:n_strong], vectors)
        # Centring takes one direction from wide data. That needs no measuring.
        weak_values = weak_values[: len(weak_values) - (data.is_centred and not data.tall)]
        real = _are_real(data, weak_values, long_vectors, vectors[:, n_strong:], values[0], diagonal.sum())
        # A huge row also widens the allowance for storage, by way of the mean.
        blurred = (~real & (weak_values > arithmetic_noise(data.shape) * values[0])).any()
        if blurred or (data.feeds_others and len(weak_values)):
            if (blurred and data.gain > 1) or data.unevenness > EVEN:
                return _graded(data)
        elif (weak_values <= _SVD_RESOLUTION * values[0]).any() and data.unevenness > _UNEVEN:
            return _graded(data)
        kept = np.flatnonzero(real)
        weak_values, long_vectors = weak_values[kept], long_vectors[:, kept]
        order = np.r_[kept, np.setdiff1d(np.arange(len(squares) - n_strong), kept)]
        vectors[:, n_strong:] = vectors[:, n_strong + order]
        values[n_strong : n_strong + len(weak_values)] = np.minimum(weak_values, values[n_strong - 1])
    dead = (diagonal == 0).nonzero()[0]
    if len(dead):
        axes = np.zeros((data.short, len(dead)), order="F")
        axes[dead, np.arange(len(dead))] = 1
        vectors = np.c_[vectors, axes]
    return Spectrum(data, values, vectors, float(diagonal.sum()), n_strong, long_vectors)


def _in_even_units(data: Centred, gram: np.ndarray) -> Spectrum | None:
    """The whole spectrum of tall data that only the units of their columns make hard, or None if they are not such.

    With the units divided out, the Gram matrix resolves an orthonormal basis of the columns. In that basis the data
    are a small square matrix, and only that needs elimination.
    """
    live = gram.diagonal().nonzero()[0]
    units = np.sqrt(gram.diagonal()[live])
    if not data.tall or data.feeds_others or units.max() <= EVEN * units.min():
        return None
    squares, vectors = leading_eigenpairs(gram[np.ix_(live, live)] / units / units[:, None], len(live))
    rank = int(np.count_nonzero(squares > GRAM_RESOLUTION * squares[0]))
    directions = np.zeros((data.short, len(live)))
    directions[live] = vectors / units[:, None]
    # A dependence must be exact and among small columns, as that of a category's 0/1 columns is.
    if (np.abs(vectors[:, rank:]).T * units > EVEN * units.min()).any() or data.has_wild_values(gram.diagonal()):
        return None
    if rank < len(live) and np.linalg.norm(data.times(directions[:, rank:])) > arithmetic_noise(data.shape):
        return None
    require_memory(16 * data.long * rank, f"Factorising {data.shape[0]:,} x {data.shape[1]:,} data")
    basis = data.times(directions[:, :rank] / np.sqrt(squares[:rank]))
    with blas_threads_for(rank):
        products = matmul(basis.T, basis)
        if not np.linalg.norm(products - np.eye(rank)) < CANCELLED:
            return None  # a fold's Gram matrix, found by subtraction, may have lost a column
        triangle = factored(np.linalg.cholesky, products)  # takes out what rounding left in the basis
        small = np.zeros((rank, data.short))
        small[:, live] = matmul(triangle.T * np.sqrt(squares[:rank]), vectors[:, :rank].T) * units
        (U, values, V), factor = graded_svd(small, EPSILON * np.abs(small), np.ones(rank), lambda L: L)
        U = matmul(basis, interruptibly(rank**3, np.linalg.solve, triangle.T, U))
    return _of_triplets(data, U, values, V, factor)


def _remeasure(data: Centred, squares: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Correct ``vectors`` in place, and give the weak values and, unless they are all zero, their long vectors."""
    strong, weak = np.split(vectors, [len(squares)], axis=1)
    require_memory(32 * data.long * weak.shape[1], f"Resolving {weak.shape[1]:,} nearly dependent directions")
    noise = arithmetic_noise(data.shape) * np.sqrt(squares[0])
    image = data.times(weak)
    if np.sqrt(np.einsum("ij,ij->", image, image)) <= noise:
        return np.zeros(weak.shape[1]), image[:, :0]
    with blas_threads_for(min(image.shape) + 32):
        left, values, right = factored(np.linalg.svd, image, False)
    if ((values > noise) & (values < _LEAK_MATTERS * np.sqrt(squares[0]))).any():
        # Rounding turned each weak vector a little towards the strong ones. Turn both back.
        angles = matmul(strong.T, data.transposed_times(image)) / squares[:, None]
        leak = matmul(strong, angles)
        strong += matmul(weak, angles.T)
        weak -= leak
        image -= data.times(leak)
        left, values, right = factored(np.linalg.svd, image, False)
    weak[:] = matmul(weak, right.T)
    return values, left


def _are_real(
    data: Centred, values: np.ndarray, long: np.ndarray, short: np.ndarray, greatest: float, total: float
) -> np.ndarray:
    """Which weak values neither our arithmetic could have made, nor the rounding of the data when they were stored."""
    real = values > arithmetic_noise(data.shape) * greatest
    values = values / data.gain
    # Times the precision, this is the greatest singular value that the rounding of storage could have made.
    blur_bound = (np.sqrt(total) + np.sqrt(data.weight) * np.abs(data.offset).max()) * np.sqrt(data.shape).sum()
    if not (real & (values < 16 * SINGLE_EPSILON * blur_bound)).any():  # spares the pass that finds the precision
        return real
    if not len(doubtful := np.flatnonzero(real & (values < data.precision * blur_bound))):
        return real
    long, short, root = long[:, doubtful], short[:, doubtful], data.root

    def variances(span: slice) -> np.ndarray:
        offset = np.outer(root[span], data.offset) if data.tall else np.outer(data.offset[span], root)
        errors = uncertainty(data.block(span), offset, data.precision) / greatest
        return interruptibly(errors.size * len(doubtful), squared_blur, errors, long[span], short)

    summed = np.sum(data.share_out(lambda spans: sum(map(variances, spans))), axis=0)
    real[doubtful] = ~is_blur(values[doubtful] / greatest, summed, data.shape)
    return real


def _spans_every_column(basis: np.ndarray, U: np.ndarray, values: np.ndarray, V: np.ndarray) -> bool:
    """Whether each column of U·diag(values)·Vᵀ all but lies in the span of the basis, however small that column is."""
    columns, outside = (V * values).T, U - matmul(basis, matmul(basis.T, U))
    lost = np.einsum("ij,ij->j", columns, matmul(matmul(outside.T, outside), columns))
    return bool((lost <= CANCELLED * np.einsum("ij,ij->j", columns, columns)).all())


def _graded(data: Centred) -> Spectrum:
    """The whole spectrum, with no Gram matrix."""
    subject = f"{data.shape[0]:,} x {data.shape[1]:,} data of such uneven size"
    require_memory(80 * data.long * data.short, f"Unless they are standardised, factorising {subject}")
    rows, offset, mix, arithmetic, gain, ceiling = data.differences()
    storage = uncertainty(rows, offset, data.precision)
    (U, values, V), factor = graded_svd(rows.copy(), arithmetic * np.abs(rows), data.root, mix)
    # That took the values as exact. The rounding of their storage may cost a direction, but changes nothing else.
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.minimum(storage, ceiling)
        variances = interruptibly(rows.size * len(values), squared_blur, errors, U * data.root[:, None], V)
    if n_doubtful := np.count_nonzero(is_blur(values / gain, variances, data.shape)):
        blurred = graded_svd(rows, np.maximum(storage, arithmetic * np.abs(rows)), data.root, mix)
        kept = blurred[0][0]
        if 0 < len(values) - kept.shape[1] <= n_doubtful and _spans_every_column(kept, U, values, V):
            (U, values, V), factor = blurred
    return _of_triplets(data, U, values, V, factor)


def _of_triplets(data: Centred, U: np.ndarray, values: np.ndarray, V: np.ndarray, factor: Factor) -> Spectrum:
    long, short = (U, V) if data.tall else (V, U)
    padded = np.r_[values, np.zeros(data.short - len(values))]
    return Spectrum(data, padded, completion(short, data.short), float(values @ values), 0, long, factor)
