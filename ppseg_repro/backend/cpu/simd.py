"""Sixteen floats as one Numba value, and the matrix product that is built on them.

LLVM maps a Vector to one AVX-512 register, two of AVX2 or four of SSE or NEON. Kernels reach
memory through an Address, to which they add counts of floats. Only `fma` fuses a product with a
sum and nothing is reordered, so results do not depend on what the optimiser does.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ppseg_repro.runtime import cached_jit

LANES = 16
_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
AVX512, MULTIPLIES_BFLOAT16 = "+avx512f" in _FEATURES, "+avx512bf16" in _FEATURES
# The block of a matrix product whose sums stay in registers.
BLOCK_ROWS, BLOCK_COLUMNS = (8, 32) if AVX512 else (4, 16)
_TALL_ROWS = BLOCK_ROWS * 3 // 2  # Narrow blocks need more sums to hide the FMA's latency.

kernel = cached_jit(parallel=True, nogil=True, error_model="numpy")
routine: Any = numba.njit(error_model="numpy", no_cpython_wrapper=True)
inline: Any = numba.njit(error_model="numpy", no_cpython_wrapper=True, forceinline=True)

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class VectorType(types.Type):
    """Numba's type for LANES floats."""

    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, _VECTOR)


type Vector = Any  # For annotations.
type Address = Any
_vector, _address, _index = VectorType(), types.CPointer(types.float32), types.int64


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, mask)


def _broadcast(builder: Any, value: Any) -> Any:
    single = builder.insert_element(_VECTOR(None), value, _INT32(0))
    return _shuffle(builder, single, single, [0] * LANES)


def _vector_at(builder: Any, first: Any, offset: Any = None) -> Any:
    element = first if offset is None else builder.gep(first, [offset])
    return builder.bitcast(element, _VECTOR.as_pointer())


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values)


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if wanted == _vector and given != _vector:
        return _broadcast(builder, context.cast(builder, value, given, types.float32))
    return context.cast(builder, value, given, wanted)


def _lowering(emit: Callable[..., Any], parameters: tuple[Any, ...]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        triples = zip(values, signature.args, parameters, strict=True)
        result = emit(builder, *(_convert(context, builder, *triple) for triple in triples))
        return context.get_dummy_value() if signature.return_type == types.none else result

    return lower


def _primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *values)` callable from Numba, without the builder.

    A number is accepted wherever a Vector is expected, and fills every lane.
    """

    def register(emit: Callable[..., Any]) -> Any:
        class Typing(AbstractTemplate):
            key = emit

            def generic(self, given: Any, _keywords: Any) -> Any:
                return result(*given)

        infer_global(emit, types.Function(Typing))
        lower_builtin(emit, types.VarArg(types.Any))(_lowering(emit, parameters))
        return emit

    return register


def _register_operator(symbols: tuple[Any, Any], instruction: str) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right)

    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda a, b: _vector if _vector in (a, b) else None)
        for pair in (VectorType,) * 2, (VectorType, types.Number), (types.Number, VectorType):
            lower_builtin(symbol, *pair)(_lowering(emit, (_vector, _vector)))


_register_operator((operator.add, operator.iadd), "fadd")
_register_operator((operator.sub, operator.isub), "fsub")
_register_operator((operator.mul, operator.imul), "fmul")
_register_operator((operator.truediv, operator.itruediv), "fdiv")


type_callable(operator.add)(
    lambda _: lambda first, _offset: _address if first == _address else None
)
lower_builtin(operator.add, _address, types.Integer)(
    _lowering(lambda builder, first, offset: builder.gep(first, [offset]), (_address, _index))
)


@intrinsic
def address(_typing: Any, target: Any) -> Any:
    """That of a float32 array's first element, or of the byte that an integer names."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if isinstance(target, types.Integer):
            return builder.inttoptr(values[0], _FLOAT.as_pointer())
        return context.make_array(target)(context, builder, values[0]).data

    return _address(target), lower


@_primitive(_vector, _vector)
def splat(_builder: Any, value: Any) -> Any:
    """A vector of one value."""
    return value


@_primitive(_vector, _vector, _vector, _vector)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c."""
    return _llvm(builder, "fmuladd", a, b, c)


@_primitive(_vector, _address)
def load(builder: Any, source: Any) -> Any:
    """The vector at an address."""
    return builder.load(_vector_at(builder, source), align=4)


@_primitive(types.none, _address, _vector)
def store(builder: Any, target: Any, value: Any) -> None:
    """Write a vector to an address."""
    builder.store(value, _vector_at(builder, target), align=4)


@_primitive(types.none, _address)
def prefetch(builder: Any, source: Any) -> None:
    """Starts loading a cache line into the second-level cache. Any address is harmless."""
    kind = ir.FunctionType(ir.VoidType(), [source.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [source, _INT32(0), _INT32(2), _INT32(1)])


@_primitive(_vector, _address, _index)
def gather(builder: Any, first: Any, stride: Any) -> Any:
    """A vector of floats that lie `stride` apart."""
    value = _VECTOR(None)
    for lane in range(LANES):
        element = builder.load(builder.gep(first, [builder.mul(stride, _INT64(lane))]))
        value = builder.insert_element(value, element, _INT32(lane))
    return value


@_primitive(types.none, _address, _index, _vector)
def scatter(builder: Any, first: Any, stride: Any, value: Any) -> None:
    """The reverse of `gather`."""
    for lane in range(LANES):
        element = builder.extract_element(value, _INT32(lane))
        builder.store(element, builder.gep(first, [builder.mul(stride, _INT64(lane))]))


@_primitive(_vector, _vector, _vector, _vector, _vector)
def if_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`."""
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@_primitive(_vector, types.uint16, _vector)
def keep_lanes(builder: Any, bits: Any, value: Any) -> Any:
    """Zeroes the lanes whose bit is clear."""
    mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))
    return builder.select(mask, value, _VECTOR(None))


@_primitive(_vector, _vector)
def square_root(builder: Any, value: Any) -> Any:
    """Of each lane."""
    return _llvm(builder, "sqrt", value)


@_primitive(_vector, _vector, _index)
def _swap_lanes(builder: Any, value: Any, distance: Any) -> Any:
    swapped = _VECTOR(None)
    for lane in range(LANES):
        element = builder.extract_element(value, builder.xor(_INT64(lane), distance))
        swapped = builder.insert_element(swapped, element, _INT32(lane))
    return swapped


@_primitive(types.float32, _vector)
def _first_lane(builder: Any, value: Any) -> Any:
    return builder.extract_element(value, _INT32(0))


@inline
def sum_of_lanes(value: Vector) -> float:
    """One float."""
    for distance in (8, 4, 2, 1):
        value += _swap_lanes(value, distance)
    return _first_lane(value)


@inline
def max_of_lanes(value: Vector) -> float:
    """One float."""
    for distance in (8, 4, 2, 1):
        value = maximum(value, _swap_lanes(value, distance))
    return _first_lane(value)


@inline
def maximum(value: Vector, floor: Vector) -> Vector:
    """A NaN in `value` survives, so that a diverged run is still noticed."""
    return if_less(value, floor, floor, value)


@_primitive(_vector, _vector)
def _as_exponent(builder: Any, value: Any) -> Any:
    integers = ir.VectorType(_INT32, LANES)
    shifted = builder.shl(builder.bitcast(value, integers), integers([23] * LANES))
    return builder.bitcast(shifted, _VECTOR)


_ROUNDING = 3 * 2**22 + 127
"""Added to a float, this leaves the nearest integer plus the exponent's bias in its last bits."""
_POWER_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(6, -1, -1))


@inline
def power_of_two(exponent: Vector) -> Vector:
    """Within 3e-7 of its value, for exponents from -126 to 127."""
    whole = exponent + _ROUNDING
    fraction, total = exponent - (whole - _ROUNDING), splat(_POWER_SERIES[0])
    for coefficient in _POWER_SERIES[1:]:
        total = fma(total, fraction, coefficient)
    return total * _as_exponent(whole)


def _block_product(rows: int, columns: int) -> Any:
    """c (+)= a b, for one block of c, with all sums held in registers."""

    @_primitive(types.none, _address, _index, _index, _address, _address, _index, types.boolean)
    def emit(builder: Any, *values: Any) -> None:
        a, a_row, a_depth, b, c, depth, accumulate = values

        def vector_at(matrix: Any, row: Any, column: int) -> Any:
            offset = builder.add(builder.mul(row, _INT64(columns)), _INT64(column))
            return _vector_at(builder, matrix, offset)

        cells = [(i, j) for i in range(rows) for j in range(0, columns, LANES)]
        sums = {cell: cgutils.alloca_once_value(builder, _VECTOR(None)) for cell in cells}
        with builder.if_then(accumulate):
            for i, j in cells:
                builder.store(builder.load(vector_at(c, _INT64(i), j), align=4), sums[i, j])
        with cgutils.for_range(builder, depth) as step:
            a_column = builder.gep(a, [builder.mul(step.index, a_depth)])
            for i, j in cells:
                left = builder.load(builder.gep(a_column, [builder.mul(a_row, _INT64(i))]))
                right = builder.load(vector_at(b, step.index, j), align=4)
                total = fma(builder, _broadcast(builder, left), right, builder.load(sums[i, j]))
                builder.store(total, sums[i, j])
        for i, j in cells:
            builder.store(builder.load(sums[i, j]), vector_at(c, _INT64(i), j), align=4)

    return emit


_wide_block = _block_product(BLOCK_ROWS, BLOCK_COLUMNS)
_short_block, _tall_block = _block_product(BLOCK_ROWS, LANES), _block_product(_TALL_ROWS, LANES)


@inline
def matrix_product(
    a: Address, a_row: int, a_depth: int, b: Address, c: Address, shape: tuple[int, ...], add: bool
) -> None:
    """c (+)= a b for `shape` (rows, depth, columns), with `a` strided and `b` and `c` dense.

    There are LANES or BLOCK_COLUMNS columns. Rows are rounded up to BLOCK_ROWS.
    """
    rows, depth, columns = shape
    tall = (rows + BLOCK_ROWS - 1) // (2 * _TALL_ROWS) * 2 * _TALL_ROWS if columns == LANES else 0
    for row in range(0, tall, _TALL_ROWS):
        _tall_block(a + row * a_row, a_row, a_depth, b, c + row * LANES, depth, add)
    for row in range(tall, rows, BLOCK_ROWS):
        if columns == LANES:
            _short_block(a + row * a_row, a_row, a_depth, b, c + row * LANES, depth, add)
        else:
            _wide_block(a + row * a_row, a_row, a_depth, b, c + row * columns, depth, add)
