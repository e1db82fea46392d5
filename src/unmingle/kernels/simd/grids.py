"""Views that index a float32 array by whole vectors, with no checks and no reference counts.

`reals(array)` reads the last axis as lanes, `complexes(array)` reads the last two as real and
imaginary lanes, and `floats(array)` reads single numbers. Fewer indices than axes give a view.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from unmingle.kernels.simd.lanes import COMPLEX, LANES, REAL, VECTOR, Emitter

Grid: TypeAlias = Any  # for annotations: grids exist only in compiled code

_FLOATS = {types.float32: 1, REAL: LANES, COMPLEX: 2 * LANES}
_LANE_AXES = {types.float32: 0, REAL: 1, COMPLEX: 2}
_LINE = 16  # floats in a cache line
_INDEX = ir.IntType(64)
_ALIGN = ir.IntType(32)(4)


class GridType(types.Type):
    """The Numba type of a C-ordered view with `rank` axes."""

    def __init__(self, element: Any, rank: int) -> None:
        self.element, self.rank = element, rank
        super().__init__(f"Grid({element}, {rank})")

    def indexed(self, index: Any) -> Any:
        """Return the type that `index` picks out."""
        left = self.rank - (len(index) if isinstance(index, types.BaseTuple) else 1)
        return GridType(self.element, left) if left else self.element


@register_model(GridType)
class _Storage(models.StructModel):
    def __init__(self, manager: Any, kind: GridType) -> None:
        shape = types.UniTuple(types.int64, kind.rank)
        super().__init__(manager, kind, [("data", types.CPointer(types.float32)), ("shape", shape)])


def _build(builder: Any, data: Any, shape: list[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, [data, cgutils.pack_array(builder, shape)])


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any]]:
    """Return the address of `grid[index]`, the first two arguments, and the axes left over."""
    kind, index_kind = signature.args[:2]
    shape = cgutils.unpack_tuple(builder, builder.extract_value(values[0], 1))
    indices = [(values[1], index_kind)]
    if isinstance(index_kind, types.BaseTuple):
        indices = list(zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True))
    offset = _INDEX(0)
    for axis, length in enumerate(shape):
        offset = builder.mul(offset, length, flags=["nsw"])
        if axis < len(indices):
            index = context.cast(builder, *indices[axis], types.int64)
            offset = builder.add(offset, index, flags=["nsw"])
    offset = builder.mul(offset, _INDEX(_FLOATS[kind.element]), flags=["nsw"])
    return builder.gep(builder.extract_value(values[0], 0), [offset]), shape[len(indices) :]


def _vectors(builder: Any, address: Any, element: Any) -> list[Any]:
    starts = range(0, _FLOATS[element], LANES)
    return [builder.bitcast(builder.gep(address, [_INDEX(k)]), VECTOR.as_pointer()) for k in starts]


@type_callable(operator.getitem)
def _type_get(_: Any) -> Any:
    return lambda grid, index: grid.indexed(index) if isinstance(grid, GridType) else None


@lower_builtin(operator.getitem, GridType, types.Any)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, shape = _locate(context, builder, signature, values)
    if shape:
        return _build(builder, address, shape)
    if signature.return_type == types.float32:
        return builder.load(address)
    vectors = _vectors(builder, address, signature.return_type)
    return Emitter(context, builder).join([builder.load(vector, align=4) for vector in vectors])


@type_callable(operator.setitem)
def _type_set(_: Any) -> Any:
    def infer(grid: Any, index: Any, value: Any) -> Any:
        fits = isinstance(grid, GridType) and grid.indexed(index) in (COMPLEX, REAL)
        return types.none if fits and (grid.element, value) != (REAL, COMPLEX) else None

    return infer


@lower_builtin(operator.setitem, GridType, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, _ = _locate(context, builder, signature, values)
    parts = [*Emitter(context, builder).split(values[2], signature.args[2]), VECTOR(None)]
    for vector, value in zip(
        _vectors(builder, address, signature.args[0].element), parts, strict=False
    ):
        builder.store(value, vector, align=4)
    return context.get_dummy_value()


@type_callable(len)
def _type_len(_: Any) -> Any:
    return lambda grid: types.int64 if isinstance(grid, GridType) else None


@lower_builtin(len, GridType)
def _len(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], [1, 0])


def _viewer(element: Any) -> Callable[..., Any]:
    def view(_: Any, array: Any) -> Any:
        if array.dtype != types.float32 or array.layout != "C":
            return None
        kind = GridType(element, array.ndim - _LANE_AXES[element])

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            parts = context.make_array(array)(context, builder, values[0])
            return _build(
                builder, parts.data, cgutils.unpack_tuple(builder, parts.shape)[: kind.rank]
            )

        return kind(array), emit

    return intrinsic(view)


floats, reals, complexes = _viewer(types.float32), _viewer(REAL), _viewer(COMPLEX)


@intrinsic
def span(_: Any, grid: Any, start: Any, count: Any) -> Any:
    """View `count` entries of the first axis, from `start`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, shape = _locate(context, builder, signature, values)
        return _build(builder, address, [values[2], *shape])

    return grid(grid, types.int64, types.int64), emit


@intrinsic
def flat(_: Any, grid: Any) -> Any:
    """View all entries along one axis."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = _INDEX(1)
        for length in cgutils.unpack_tuple(builder, builder.extract_value(values[0], 1)):
            size = builder.mul(size, length)
        return _build(builder, builder.extract_value(values[0], 0), [size])

    return GridType(grid.element, 1)(grid), emit


def _stack_allocator(element: Any) -> Callable[..., Any]:
    def allocate(_: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            room = ir.ArrayType(VECTOR, count.literal_value * _FLOATS[element] // LANES)
            address = builder.bitcast(
                cgutils.alloca_once(builder, room), ir.FloatType().as_pointer()
            )
            return _build(builder, address, [_INDEX(count.literal_value)])

        return GridType(element, 1)(count), emit

    return intrinsic(prefer_literal=True)(allocate)


# A few temporaries. They live in registers wherever their indices unroll to constants.
local_reals, local_complexes = _stack_allocator(REAL), _stack_allocator(COMPLEX)


def _masked(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """Return the vector at `row[start]`, and which of its lanes lie inside the row."""
    address, _ = _locate(context, builder, signature, values)
    left = builder.sub(builder.extract_value(values[0], [1, 0]), values[1])
    left = Emitter(context, builder).spread(builder.trunc(left, ir.IntType(32)))
    inside = builder.icmp_signed("<", left.type(list(range(LANES))), left)
    return builder.bitcast(address, VECTOR.as_pointer()), inside


@intrinsic
def read_run(_: Any, row: Any, start: Any) -> Any:
    """Read consecutive floats into lanes, with zeros past the end of the row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, inside = _masked(context, builder, signature, values)
        name = f"llvm.masked.load.v{LANES}f32.p0"
        return Emitter(context, builder).call(name, VECTOR, address, _ALIGN, inside, VECTOR(None))

    return REAL(row, types.int64), emit


@intrinsic
def write_run(_: Any, row: Any, start: Any, value: Any) -> Any:
    """Write lanes as consecutive floats, stopping at the end of the row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, inside = _masked(context, builder, signature, values)
        name = f"llvm.masked.store.v{LANES}f32.p0"
        Emitter(context, builder).call(name, ir.VoidType(), values[2], address, _ALIGN, inside)
        return context.get_dummy_value()

    return types.none(row, types.int64, REAL), emit


@intrinsic
def prefetch(_: Any, grid: Any, offset: Any) -> Any:
    """Ask for the entry that lies `offset` floats into a grid. Past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(builder.extract_value(values[0], 0), [values[1]])
        read_into_second_level_data_cache = [ir.IntType(32)(code) for code in (0, 2, 1)]
        for vector in _vectors(builder, address, grid.element)[:: _LINE // LANES]:
            Emitter(context, builder).call(
                "llvm.prefetch.p0", ir.VoidType(), vector, *read_into_second_level_data_cache
            )
        return context.get_dummy_value()

    return types.none(grid, types.int64), emit
