"""Double-precision exp and log as inlinable polynomial arithmetic.

A call to the C library stops the compiler from vectorising a loop. These do not, which makes the kernels
about five times faster.
"""

import math
from typing import Any

import numba
from numba.extending import intrinsic

from srsflow.utils.jit import njit

# Sums may be reassociated, and multiply-adds fused. NaN and infinity keep their semantics.
# Without inlining, a fresh and a cached kernel call differently ordered copies, and differ in the last digit.
compile_kernel = njit(
    cache=True, nogil=True, forceinline=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
)
_compile_without_reassociation = njit(error_model="numpy", fastmath={"contract"}, forceinline=True)

_LN2 = math.log(2)
_ROUNDING_OFFSET = 1.5 * 2**52  # adding it leaves the nearest integer in the low bits
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(11, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(17, 0, -2))


def _build_bitcast(source: Any, target: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda typing_context, value: (target(source), lower))


_bitcast_to_int = _build_bitcast(numba.float64, numba.int64)
_bitcast_to_float = _build_bitcast(numba.int64, numba.float64)


@_compile_without_reassociation
def compute_exp(x: float) -> float:
    """Return exp(`x`) for `x` <= 0. `x` is clipped at -300, so that products never become slow subnormal numbers."""
    x = x if x > -300.0 else -300.0
    shifted = x * (1 / _LN2) + _ROUNDING_OFFSET
    r = x - (shifted - _ROUNDING_OFFSET) * _LN2
    c = _EXP_SERIES
    high = ((((c[0] * r + c[1]) * r + c[2]) * r + c[3]) * r + c[4]) * r + c[5]
    series = (((((high * r + c[6]) * r + c[7]) * r + c[8]) * r + c[9]) * r + c[10]) * r + c[11]
    return _bitcast_to_float(_bitcast_to_int(series) + (_bitcast_to_int(shifted) << 52))


@_compile_without_reassociation
def compute_log(x: float) -> float:
    """Return log(`x`) for finite `x` > 0, from x = m 2^e with m close to 1 and log m = 2 artanh((m - 1) / (m + 1))."""
    exponent = (_bitcast_to_int(x) - _SQRT_HALF_BITS) >> 52
    m = _bitcast_to_float(_bitcast_to_int(x) - (exponent << 52))
    s = (m - 1.0) / (m + 1.0)
    r, c = s * s, _LOG_SERIES
    high = (((c[0] * r + c[1]) * r + c[2]) * r + c[3]) * r + c[4]
    series = (((high * r + c[5]) * r + c[6]) * r + c[7]) * r + c[8]
    return s * series + numba.int32(exponent) * _LN2
