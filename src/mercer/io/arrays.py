"""Choose the samples, the target and the test part among a file's named arrays, and lay them out in rows."""

import contextlib
import math
import re
from collections.abc import Iterator

import numpy as np

from mercer._contract.arrays import dense
from mercer._conventions.names import names_samples, names_target, role, stem
from mercer.io.dataset import Dataset
from mercer.io.errors import Fix, ReadError, choose
from mercer.io.limits import MAX_SPARSE_FEATURES, check_declared, check_width
from mercer.io.pixels import spelled
from mercer.io.source import Source
from mercer.io.variables import Variable

_CHANNELS = (3, 4)


def datasets(source: Source, variables: dict[str, Variable], matlab: bool) -> Iterator[Dataset]:
    # Where there is no matrix, vectors of one length are the columns of a table.
    columns = {name: variable for name, variable in variables.items() if variable.sides and not variable.implied}
    is_named = source.options.variable is not None or source.remembered("variable") in columns
    shapes = [variable.sides for variable in columns.values()]
    if not is_named and len(shapes) > 1 and set(shapes) == {shapes[0][:1]}:
        return _table(columns, source)
    return _File(source, variables, matlab).datasets()


def one_array(source: Source, variables: dict[str, Variable]) -> np.ndarray:
    """The array that the options name, or the only one."""
    names = [name for name, variable in variables.items() if variable.sides and not variable.implied]
    if source.options.variable is not None:
        names = [_called(source.options.variable, variables, "variable")]
    if len(names) != 1:
        raise choose(f"There {'are several arrays' if names else 'is no array of numbers'}.", "variable", names)
    check_declared(variables[names[0]].shape, repr(names[0]))
    array = dense(variables[names[0]].load())
    return np.atleast_1d(_numbers(array, names[0]).astype(float, copy=False).squeeze())


def only_vector(variables: dict[str, Variable]) -> np.ndarray:
    names = [name for name, variable in variables.items() if len(variable.sides) <= 1 and not variable.implied]
    names = [name for name in names if names_target(name)] or names
    if len(names) != 1:
        raise ReadError(f"A file of labels holds one vector, and this holds {len(names)}.")
    return _vector(variables[names[0]])


def _called(wanted: str, variables: dict[str, Variable], option: str) -> str:
    """The variable with this name, in any letter case, or the only one whose path ends or starts so."""
    plain = wanted.strip("/").casefold()
    for pattern in ("{}", "(.*[./])?{}", "{}[./].*"):
        alike = [name for name in variables if re.fullmatch(pattern.format(re.escape(plain)), name.casefold())]
        alike = [name for name in alike if not variables[name].implied] or alike
        if wanted in alike or len(alike) == 1:
            return wanted if wanted in alike else alike[0]
    raise choose(f"There is no single array called {wanted!r}.", option, list(variables))


def _vector(variable: Variable, rows: slice = slice(None)) -> np.ndarray:
    values = np.array(np.asarray(dense(variable.load())).reshape(-1)[rows])
    return np.strings.strip(np.strings.decode(values, "utf-8")) if values.dtype.kind == "S" else values


def _numbers(array: np.ndarray, name: str) -> np.ndarray:
    """The array in memory. Whole numbers become floats, whose products do not wrap."""
    if array.dtype.kind not in "biuf":
        raise ReadError(f"{name!r} holds text, not numbers.")
    is_single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    in_memory = array.flags.writeable and not isinstance(array, np.memmap)
    return np.array(array, np.float32 if is_single else np.float64, order="C", copy=None if in_memory else True)


def _table(columns: dict[str, Variable], source: Source) -> Iterator[Dataset]:
    import pyarrow as pa

    from mercer.io.tables.table import Table, table_datasets

    names = [name.rpartition(".")[2] for name in columns]
    vectors = [_vector(variable) for variable in columns.values()]
    native = [pa.array(vector.astype(vector.dtype.newbyteorder("="))) for vector in vectors]
    return table_datasets([Table(names if len(set(names)) == len(names) else list(columns), native)], source)


class _File:
    def __init__(self, source: Source, variables: dict[str, Variable], matlab: bool) -> None:
        self.source, self.variables, self.matlab = source, variables, matlab
        self.options, self.like = source.options, source.like
        self.plain = {name: variable for name, variable in self.variables.items() if not variable.implied}

    def datasets(self) -> Iterator[Dataset]:
        name = self._samples_name()
        target = self._target_name(name)
        axis = self._sample_axis(name, target)
        if len(self.plain) > 1:
            labels = f" and the target from {target!r}" if target else ""
            self.source.note(f"Read the samples from {name!r}{labels}.")
        if axis and len(self.variables[name].shape) == 2:
            self.source.note(f"Each column of {name!r} is a sample.")
        shape = self.variables[name].shape
        if self.source.chunk_bytes and self.source.suffix == ".npy":
            step = max(1, self.source.chunk_bytes // (8 * math.prod(shape) // shape[axis]))
            for start in range(0, shape[axis], step):
                yield self._part(name, target, axis, slice(start, start + step))
            return
        data = self._part(name, target, axis, slice(None))
        is_asked_for = self.like and self.options.variable is not None
        if self.source.labels is None and not is_asked_for and (test := self._counterpart(name)):
            test_target = self._counterpart(target) if target else None
            self.source.note(f"Read the test samples from {test!r}.")
            data.test = self._part(test, test_target, axis, slice(None))
        yield data

    def _samples_name(self) -> str:
        if self.options.variable is not None:
            return _called(self.options.variable, self.variables, "variable")
        if trained := self.source.remembered("variable"):
            with contextlib.suppress(ReadError):
                return _called(trained, self.variables, "variable")
        names = [name for name, variable in self.plain.items() if variable.sides]
        for is_likelier in (
            lambda name: len(self.plain[name].sides) > 1,
            lambda name: role(name) in (None, "train"),
            lambda name: not names_target(name),
            lambda name: names_samples(name) and len(stem(name)) == 1,  # just "X" or "data"
        ):
            names = list(filter(is_likelier, names)) or names
        if len(names) == 1:
            return names[0]
        if not names:
            raise ReadError(" ".join(["There is no array of numbers.", *self.source.notes]))
        raise choose("Several arrays may be the samples.", "variable", names)

    def _counterpart(self, name: str) -> str | None:
        """The test array that goes with a training array."""
        alike = [other for other in self.plain if role(other) == "test" and stem(other) == stem(name)]
        return alike[0] if len(alike) == 1 and role(name) in (None, "train") else None

    def _target_name(self, name: str) -> str | None:
        wanted = self.options.target
        if self.source.labels is not None or self._target_column() is not None:
            return None
        if wanted is not None:
            return _called(str(wanted), self.variables, "target")
        shape = self.variables[name].shape
        ends = {"rows": shape[:1], "columns": shape[-1:]}.get(self.options.samples or "", (shape[0], shape[-1]))
        ends = shape[:1] if self.variables[name].stacked else ends
        others = {other: variable for other, variable in self.variables.items() if other != name}
        fitting = [
            other
            for other, variable in others.items()
            if (variable.sides and len(variable.sides) <= 1 + names_target(other) and set(variable.sides) & set(ends))
            or (not variable.sides and 1 in ends and names_target(other))
        ]
        trained = [other for other in fitting if stem(other) == stem(self.like.get("target") or "")]
        names = trained or [other for other in fitting if other in self.plain]
        names = [other for other in names if role(other) == role(name)] or [o for o in names if not role(o)]
        names = list(filter(names_target, names)) or (names if self.source.labelled is not False else [])
        if len(names) == 1:
            return names[0]
        if self.source.labelled or (names and self.source.labelled is None and not self.like):
            raise self._no_target(name, names or fitting)
        return None

    def _no_target(self, name: str, choices: list[str]) -> ReadError:
        shape = self.variables[name].shape
        if choices:
            return choose(f"The target of {name!r} is not evident.", "target", choices)
        named = [name, *(other for other in self.plain if other != name and names_target(other))]
        sizes = ", and ".join(f"{other!r} is {spelled(self.variables[other].shape)}" for other in named[:4])
        fixes = [Fix("labels", "FILE", "to take it from another file")]
        fixes += [Fix("target", -1, "or another column's number")] if len(shape) == 2 else []
        cause = f"There is no target with a value for each sample: {sizes}."
        return ReadError(" ".join([cause, *self.source.notes]), *fixes)

    def _target_column(self) -> int | None:
        wanted = str(self.options.target)
        return int(wanted) if re.fullmatch(r"-?\d+", wanted) and wanted not in self.variables else None

    def _sample_axis(self, name: str, target: str | None) -> int:
        """0 if the samples lie along the first axis, or -1 if along the last."""
        shape, labels = self.variables[name].shape, self.source.labels
        if self.options.samples:
            return 0 if self.options.samples == "rows" else -1
        if self.variables[name].stacked or len(shape) == 1:
            return 0
        counts = self.variables[target].sides if target else () if labels is None else labels.shape
        fitting = [axis for axis in (0, -1) if shape[axis] in counts]
        if self.like and len(fitting) != 1:
            fitting = [axis for axis in (0, -1) if math.prod(shape) == shape[axis] * self.like["n_features"]]
        if len(fitting) == 1:
            return fitting[0]
        if len(shape) > 2:
            if len(shape) == 4 and (shape[2] in (1, *_CHANNELS)) != (shape[3] in (1, *_CHANNELS)):
                return -1 if shape[2] in (1, *_CHANNELS) else 0
            return -1 if self.matlab and not (shape[0] != shape[1] == shape[2]) else 0
        if not self.matlab or shape[0] > shape[1]:
            return 0
        if shape[0] == 1:
            return -1
        cause = f"{name!r} is {spelled(shape)}, and its samples may be the rows or the columns."
        raise ReadError(cause, Fix("samples", "rows"), Fix("samples", "columns"))

    def _part(self, name: str, target: str | None, axis: int, rows: slice) -> Dataset:
        array = self.variables[name].load()
        data = Dataset(None, image_order="columns" if self.matlab else "rows")
        if hasattr(array, "tocsr"):
            check_width(array.shape[axis + 1], MAX_SPARSE_FEATURES)
            data.features = (array.T if axis else array).tocsr().astype(float, copy=False)
        else:
            array = np.moveaxis(array, axis, 0)[rows]
            if array.ndim == 1 and len(array) == self.like.get("n_features") != 1 and rows == slice(None):
                array = array[None]
            check_declared(array.shape, repr(name))
            array = _channels_last(array)
            if array.ndim > 2:
                data.image_shape, data.image_order = array.shape[1:], "rows"
            data.features = _numbers(array, name).reshape(len(array), -1)
        if np.isinf(data.features.data if hasattr(data.features, "tocsr") else data.features).any():
            sample = (abs(data.features) == np.inf).nonzero()[0].min() + (rows.start or 0)
            raise ReadError(f"{name!r} has an infinite value in sample {sample + 1:,}.")
        n_samples = self.variables[name].shape[axis] if rows.stop else data.features.shape[0]
        trained = re.fullmatch(r"column (\d+)", self.like.get("target") or "")
        if target:
            data.target, data.target_name = self._target(target, n_samples)[rows], target
        elif (column := self._target_column()) is not None:
            _split_target(data, column)
        elif trained and data.features.shape[1] == self.like["n_features"] + 1:
            _split_target(data, int(trained[1]))
        roles = ["test"] if role(name) == "test" else [role(name), None]
        for other, variable in self.variables.items():
            if other not in (name, target) and variable.sides == (n_samples,) and role(other) in roles:
                with contextlib.suppress(ReadError, UnicodeError):  # The samples can do without it.
                    data.aside[other] = _vector(variable, rows)
        return data

    def _target(self, name: str, n_samples: int) -> np.ndarray:
        variable = self.variables[name]
        if n_samples not in (variable.sides or (1,)) or len(variable.sides) > 2:
            raise ReadError(f"There are {n_samples:,} samples, and the target {name!r} is {spelled(variable.shape)}.")
        if len(variable.sides) < 2:
            return _vector(variable)
        one_hot = _vector(variable).reshape(variable.sides)
        one_hot = one_hot if len(one_hot) == n_samples else one_hot.T
        if not (np.isin(one_hot, (-1, 0, 1)).all() and ((one_hot == 1).sum(axis=1) == 1).all()):
            raise ReadError(
                f"The target {name!r} is {spelled(variable.shape)}: it has several values for each "
                "sample, which do not mark one class."
            )
        self.source.note(f"Numbered the classes that {name!r} marks, from 0.")
        return one_hot.argmax(axis=1)


def _channels_last(images: np.ndarray) -> np.ndarray:
    images = images.squeeze(tuple(axis for axis in range(1, images.ndim) if images.shape[axis] == 1))
    if images.ndim > 4:
        raise ReadError(f"Each sample is {spelled(images.shape[1:])}, and an image has at most three axes.")
    is_planar = images.ndim == 4 and images.shape[1] in _CHANNELS and images.shape[3] not in _CHANNELS
    return np.moveaxis(images, 1, -1) if is_planar else images


def _split_target(data: Dataset, number: int) -> None:
    width = data.features.shape[1]
    if not 0 < abs(number) <= width or data.image_shape:
        raise ReadError(f"There is no column {number}; the columns of a matrix count from 1, here to {width:,}.")
    position = number - 1 if number > 0 else width + number
    data.target = dense(data.features[:, [position]]).ravel()
    data.target_name = f"column {position + 1}"
    data.features = data.features[:, np.arange(width) != position]
