"""SIMD vectors for Numba, as LLVM values, so that installing needs no compiler.

A *vector* fills one register of the processor that Numba compiles for. A *block* is a tuple of
`VECTORS` vectors. Indices are tuples, and are neither checked nor wrapped.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model
from numpy.typing import DTypeLike, NDArray

_PROBE = """
define void @twice(<16 x float>* %address) {
  %value = load <16 x float>, <16 x float>* %address
  %sum = fadd <16 x float> %value, %value
  store <16 x float> %sum, <16 x float>* %address
  ret void
}
"""


def _layout() -> tuple[int, int]:
    """Give lanes per vector and vectors per block, so that five blocks leave a register free."""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    # Only LLVM knows which features a processor's name implies, so see what it emits.
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features)
    assembly = machine.emit_assembly(binding.parse_assembly(_PROBE))
    for register, layout in ("zmm", (16, 4)), ("ymm", (8, 3)), ("xmm", (4, 2)):
        if register in assembly:
            return layout
    return 4, 5  # NEON and the like: 32 registers of 128 bits.


LANES, VECTORS = _layout()


def empty(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Allocate (*shape, LANES) 4-byte values, such that no vector straddles cache lines."""
    size = LANES * math.prod(shape)
    buffer = np.empty(size + 16, dtype)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(*shape, LANES)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype} x {LANES})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


_Typed = tuple[Any, Callable[..., Any]]
"""What an intrinsic gives Numba: its signature, and a function that emits its instructions."""

_intrinsic: Callable[[Callable[..., _Typed]], Callable[..., Any]] = intrinsic
_FLOATS = _Vector(types.float32)
_BLOCK = types.UniTuple(_FLOATS, VECTORS)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Point at ``array[index]``, given as the first two arguments. Missing axes are 0."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    given = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    index += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(index))
    shape = cgutils.unpack_tuple(builder, array.shape)
    strides = cgutils.unpack_tuple(builder, array.strides)
    shape[-1] = context.get_constant(types.intp, LANES)  # A constant saves a multiplication.
    return cgutils.get_item_pointer2(context, builder, array.data, shape, strides, "C", index)


def _as_vectors(builder: Any, address: Any) -> Any:
    return builder.bitcast(address, ir.VectorType(address.type.pointee, LANES).as_pointer())


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    """Call one of LLVM's own functions on float vectors that hold no NaN."""
    kind = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, vectors, fastmath=("nnan", "nsz"))


@_intrinsic
def load(_: Any, array: Any, index: Any) -> _Typed:
    """Read the vector ``array[index]`` of an array from `empty`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_as_vectors(builder, _address(context, builder, signature, values)))

    return _Vector(array.dtype)(array, index), emit


@_intrinsic
def load_block(_: Any, array: Any, index: Any) -> _Typed:
    """Read the block ``array[index]`` of an array from `empty`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _as_vectors(builder, _address(context, builder, signature, values))
        vectors = [builder.load(cgutils.gep(builder, first, i)) for i in range(VECTORS)]
        return context.make_tuple(builder, _BLOCK, vectors)

    return _BLOCK(array, index), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> _Typed:
    """Write the vector ``array[index]`` of an array from `empty`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(
            values[2], _as_vectors(builder, _address(context, builder, signature, values))
        )
        return context.get_dummy_value()

    return types.none(array, index, _Vector(array.dtype)), emit


@_intrinsic
def splat(_: Any, scalar: Any) -> _Typed:
    """Put one float32 or int32 in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        blank = ir.Constant(ir.VectorType(values[0].type, LANES), ir.Undefined)
        first = builder.insert_element(blank, values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), LANES)(None))

    return _Vector(scalar)(scalar), emit


@_intrinsic
def repeat(_: Any, vector: Any) -> _Typed:
    """Make a block of one vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(builder, _BLOCK, [values[0]] * VECTORS)

    return _BLOCK(_FLOATS), emit


@_intrinsic
def subtract(_: Any, x: Any, y: Any) -> _Typed:
    return _FLOATS(x, y), lambda context, builder, signature, values: builder.fsub(*values)


@_intrinsic
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> _Typed:
    """Give ``x * y + z`` for vectors, or for blocks `x` and `z` and a vector `y`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if x == _FLOATS:
            return _call(builder, "fmuladd", *values)
        xs, zs = (cgutils.unpack_tuple(builder, block) for block in values[::2])
        sums = [_call(builder, "fmuladd", xs[i], values[1], zs[i]) for i in range(VECTORS)]
        return context.make_tuple(builder, _BLOCK, sums)

    return x(x, y, z), emit


@_intrinsic
def ordered(_: Any, x: Any, y: Any) -> _Typed:
    """Give the lesser and the greater of each lane."""
    pair = types.UniTuple(_FLOATS, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        extremes = [_call(builder, name, *values) for name in ("minnum", "maxnum")]
        return context.make_tuple(builder, pair, extremes)

    return pair(x, y), emit


@_intrinsic
def any_less(_: Any, x: Any, y: Any) -> _Typed:
    """Tell whether ``x < y`` in any lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(x, y), emit


@_intrinsic
def where_less(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> _Typed:
    """Give `then` in the lanes where ``x < y``, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return then(x, y, then, otherwise), emit
