"""Arrays in users' files: described in a document, or stored as .npy or .npz."""

from __future__ import annotations

import io
import math
import os
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nkctl.data.dtypes import ELEMENT_TYPES, dtype_name, numpy_dtype
from nkctl.data.errors import InputError, UsageError
from nkctl.data.names import suggestion
from nkctl.data.units import format_bytes
from nkctl.files.document import Node
from nkctl.files.output import write_atomically

Array = np.ndarray[Any, Any]
Shape = tuple[int, ...]

ARRAY_KEYS = ("values", "file", "shape", "dtype", "fill", "seed", "low", "high")
MOST_DIMENSIONS = 32
FILLS = ("normal", "uniform", "arange")
_NPY_MAGIC = b"\x93NUMPY"


@dataclass(frozen=True)
class ArrayDescription:
    """`make` gives the content; it is None where the document gave only a shape and a type."""

    shape: Shape
    dtype: str
    make: Callable[[], Array] | None


def describe_array(
    node: Node, fields: Mapping[str, Node] | None = None, default_dtype: str | None = None
) -> ArrayDescription:
    """The array that `node` describes. A caller with keys of its own passes `node.fields(...)`."""
    fields = node.fields(optional=ARRAY_KEYS) if fields is None else fields
    given = [key for key in ("values", "file", "fill") if key in fields]
    if len(given) > 1:
        raise fields[given[1]].key_error(f"{node.name} has both {given[0]} and {given[1]}")
    _refuse_idle_keys(fields)
    dtype = read_dtype(fields["dtype"]) if "dtype" in fields else default_dtype
    shape = read_shape(fields["shape"]) if "shape" in fields else None
    if "file" in fields:
        try:
            array = load_array(fields["file"].path(), dtype, member=node.name)
        except InputError as error:
            raise fields["file"].error(str(error)) from None
        return _described(array, shape, node)
    if dtype is None:
        raise node.key_error(f"{node.name} needs a dtype, such as f32")
    if "values" in fields:
        return _described(_listed(fields["values"], dtype), shape, node)
    if shape is None:
        raise node.key_error(f"{node.name} needs values, a file or a shape")
    with node.blame():
        check_fits(shape, dtype)
    make = _filler(node, fields, shape, dtype) if "fill" in fields else None
    return ArrayDescription(shape, dtype, make)


def _refuse_idle_keys(fields: Mapping[str, Node]) -> None:
    fill = fields["fill"].text().lower() if "fill" in fields else None
    for key, fills in (("seed", FILLS[:2]), ("low", ["uniform"]), ("high", ["uniform"])):
        if key in fields and fill not in fills:
            raise fields[key].key_error(f"{key} applies only to fill: {' or '.join(fills)}")


def read_dtype(node: Node) -> str:
    with node.blame():
        return dtype_name(node.text())


def read_shape(node: Node) -> Shape:
    shape = tuple(size.integer(0) for size in ([node] if node.is_scalar else node.items()))
    if len(shape) > MOST_DIMENSIONS:
        raise node.error(f"{node.name} has more than {MOST_DIMENSIONS} dimensions")
    return shape


def check_fits(shape: Sequence[int], dtype: str) -> None:
    """Refuse an array larger than memory, which the system would answer by killing us."""
    limit = 2**48
    if sys.platform != "win32":
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if math.prod(size or 1 for size in shape) * ELEMENT_TYPES[dtype].size > limit:
        raise UsageError(
            f"the shape {list(shape)} of {dtype} does not fit in this machine's "
            f"{format_bytes(limit)} of memory"
        )


def _described(array: Array, shape: Shape | None, node: Node) -> ArrayDescription:
    if shape is not None and shape != array.shape:
        if array.ndim > 1 or math.prod(shape) != array.size:
            raise node.key_error(
                f"{node.name} has the shape {list(shape)}, but its data has {list(array.shape)}"
            )
        array = array.reshape(shape)
    return ArrayDescription(array.shape, dtype_name(array.dtype), lambda: array)


def _listed(values: Node, dtype: str) -> Array:
    shape: list[int] = []
    level = [values]
    while level and level[0].is_list and len(shape) < MOST_DIMENSIONS:
        shape.append(len(level[0].items()))
        for row in level:
            if len(row.items()) != shape[-1]:
                raise row.error(f"this row has {len(row.items())} values, the first {shape[-1]}")
        level = [item for row in level for item in row.items()]
    numbers = [_element(item, dtype) for item in level]
    with values.blame():
        exact = np.array(numbers, np.float64 if _is_float(dtype) else numpy_dtype(dtype))
        return convert(exact, dtype).reshape(shape)


def _is_float(dtype: str) -> bool:
    return ELEMENT_TYPES[dtype].is_float


def _integer_range(dtype: str) -> range:
    if dtype == "bool":
        return range(2)
    limits = np.iinfo(numpy_dtype(dtype))
    return range(limits.min, limits.max + 1)


def _element(node: Node, dtype: str) -> int | float:
    if _is_float(dtype):
        try:
            return float(node.number(finite=False))
        except OverflowError:
            raise node.error(f"{node.name} is too large for {dtype}") from None
    if dtype == "bool" and node.text() not in ("0", "1"):
        return node.boolean()
    value = node.integer()
    if value not in _integer_range(dtype):
        raise node.error(f"{node.name}, {value}, does not fit in {dtype}")
    return value


def _filler(
    node: Node, fields: Mapping[str, Node], shape: Shape, dtype: str
) -> Callable[[], Array]:
    fill, kind = fields["fill"], fields["fill"].text().lower()
    # Arrays with no seed differ from each other, and stay the same from run to run.
    name_seed = zlib.crc32(node.name.encode(errors="replace"))
    seed = fields["seed"].integer(0) if "seed" in fields else name_seed
    wide = np.float64 if dtype == "f64" else np.float32
    count = math.prod(shape)
    if kind == "arange":
        with fill.blame():
            convert(np.array(max(count - 1, 0)), dtype)
        return lambda: np.arange(count).astype(numpy_dtype(dtype)).reshape(shape)
    if kind == "uniform":
        return _uniform(fields, shape, dtype, seed)
    if kind == "normal":
        if not _is_float(dtype):
            raise fill.error(f"fill: normal needs a float type; for {dtype} use uniform")
        return lambda: convert(np.random.default_rng(seed).standard_normal(shape, wide), dtype)
    if kind.isalpha() and kind not in ("nan", "inf", "infinity") and dtype != "bool":
        raise fill.error(f"unknown fill {kind!r}. {suggestion(kind, [*FILLS, 'a number'])}")
    value = _listed(fill, dtype)
    return lambda: np.full(shape, value, value.dtype)


def _uniform(
    fields: Mapping[str, Node], shape: Shape, dtype: str, seed: int
) -> Callable[[], Array]:
    """From `low` up to but not including `high`: by default 0 to 1, or all of an integer type."""
    whole = range(1) if _is_float(dtype) else _integer_range(dtype)
    read: Callable[[Node], Any] = Node.number if _is_float(dtype) else Node.integer
    default_low = 0 if "high" in fields else whole.start
    low = read(fields["low"]) if "low" in fields else default_low
    high = read(fields["high"]) if "high" in fields else whole.stop
    if not low < high:
        raise fields["fill"].error(f"low ({low}) must be less than high ({high})")
    if not _is_float(dtype):
        if low < whole.start or high > whole.stop:
            raise fields["fill"].error(f"{low} to {high} does not fit in {dtype}")
        return lambda: np.random.default_rng(seed).integers(low, high, shape, numpy_dtype(dtype))
    for key in ("low", "high"):
        if key in fields:
            _listed(fields[key], dtype)
    return lambda: convert(np.random.default_rng(seed).uniform(low, high, shape), dtype)


def convert(array: Array, dtype: str) -> Array:
    """`array` as `dtype`. Floats may round; a value that overflows or is cut short is refused."""
    array, wanted = np.asarray(array), numpy_dtype(dtype)
    if array.dtype == wanted:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(wanted)
        if _is_float(dtype):
            changed = np.isfinite(array) & ~np.isfinite(converted)
        else:
            changed = (converted.astype(array.dtype) != array) | ((converted < 0) != (array < 0))
    if changed.any():
        raise UsageError(f"the value {array[changed].flat[0]} does not fit in {dtype}")
    return converted


def load_array(path: str, dtype: str | None = None, member: str | None = None) -> Array:
    """The array of a .npy file, or of a .npz file: `x.npz:name`, its only one, or `member`."""
    stem, _, chosen = path.rpartition(":")
    if stem.lower().endswith(".npz") and not os.path.exists(path):
        array = _read(stem, chosen, only=True)
    else:
        array = _read(path, member, only=False)
    try:
        array = _typed(array, dtype)
        return convert(array, dtype or dtype_name(array.dtype))
    except UsageError as error:
        raise InputError(path, str(error)) from None


def _read(path: str, member: str | None, only: bool) -> Array:
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = file if file.seekable() else io.BytesIO(file.read())
            magic = content.read(len(_NPY_MAGIC))
            content.seek(0)
            if magic != _NPY_MAGIC and not magic.startswith(b"PK"):
                raise InputError(path, "is not a .npy or .npz file; write one with numpy.save")
            loaded = np.load(content, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                loaded = loaded[_member_of(path, loaded.files, member, only)]
    except InputError:
        raise
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(path, "describes an array larger than this machine's memory") from None
    except Exception as error:
        # NumPy's header parser and zipfile between them raise a dozen kinds of error.
        if "allow_pickle" in str(error):
            raise InputError(path, "holds Python objects, which are never unpickled") from None
        raise InputError(path, f"is damaged or cut short: {error}") from None
    if not isinstance(loaded, np.ndarray):
        raise InputError(path, "is a zip file that holds no arrays")
    return loaded


def _member_of(path: str, names: list[str], member: str | None, only: bool) -> str:
    if member is not None and member in names:
        return member
    if len(names) == 1 and not only:
        return names[0]
    held = ", ".join(names) or "no arrays"
    raise InputError(path, f"has no array {member!r}; it holds {held}. Write FILE.npz:NAME")


def _typed(array: Array, dtype: str | None) -> Array:
    """The format has no names for bfloat16 and the 8-bit floats, and stores them as raw bytes."""
    if array.dtype.kind == "V" and array.dtype.names is None:
        if array.dtype.itemsize == 2:
            return array.view(numpy_dtype("bf16"))
        if array.dtype.itemsize == 1 and dtype in ("e4m3", "e5m2"):
            return array.view(numpy_dtype(dtype))
    if array.dtype.kind not in "biuf":
        raise UsageError(f"holds {array.dtype}, which is not one of {', '.join(ELEMENT_TYPES)}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _npy_bytes(array: Array) -> bytes:
    if array.dtype.name.startswith(("bfloat", "float8")):
        array = array.view(f"V{array.dtype.itemsize}")
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return content.getvalue()


def save_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    """Write one array as .npy, or any number under their names if `path` ends in .npz."""
    if not path.lower().endswith(".npz"):
        if len(arrays) != 1:
            raise InputError(path, f"cannot hold {', '.join(arrays)}; several arrays need a .npz")
        write_atomically(path, _npy_bytes(*arrays.values()))
        return
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(f"{name}.npy", _npy_bytes(array))
    write_atomically(path, content.getvalue())
