"""The transforms along one row or column.

A tile is transformed row by row into the 6x6 vectors at `work`, then column by column out of them.
"""

from ppseg_repro.backend.cpu.simd import LANES, Address, Vector, fma, inline, load, store

# Interpolating at 0, ±P, ±Q and infinity rounds less than at the textbook's 0, ±1, ±2.
P, Q = 0.625, 1.5
PP, QQ = P * P, Q * Q
G0, GP, GQ = 1 / (PP * QQ), 1 / (2 * PP * (PP - QQ)), 1 / (2 * QQ * (QQ - PP))
Vectors = tuple[Vector, ...]


@inline
def _plus_minus(even: Vector, factor: float, odd: Vector) -> Vectors:
    return fma(factor, odd, even), fma(-factor, odd, even)


@inline
def input_line(d: Vectors) -> Vectors:
    """B' d: six pixels to six points."""
    at_p = _plus_minus(fma(-QQ, d[2], d[4]), P, fma(-QQ, d[1], d[3]))
    at_q = _plus_minus(fma(-PP, d[2], d[4]), Q, fma(-PP, d[1], d[3]))
    first = fma(PP * QQ, d[0], fma(-PP - QQ, d[2], d[4]))
    last = fma(PP * QQ, d[1], fma(-PP - QQ, d[3], d[5]))
    return first, at_p[0], at_p[1], at_q[0], at_q[1], last


@inline
def output_line(m: Vectors) -> Vectors:
    """A' m: six products to four pixels."""
    even_p, odd_p, even_q, odd_q = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    last = fma(Q * QQ, odd_q, fma(P * PP, odd_p, m[5]))
    return m[0] + even_p + even_q, fma(P, odd_p, Q * odd_q), fma(PP, even_p, QQ * even_q), last


@inline
def partner_line(x: Vectors) -> Vectors:
    """A x: four pixels to six points."""
    at_p = _plus_minus(fma(PP, x[2], x[0]), P, fma(PP, x[3], x[1]))
    at_q = _plus_minus(fma(QQ, x[2], x[0]), Q, fma(QQ, x[3], x[1]))
    return x[0], at_p[0], at_p[1], at_q[0], at_q[1], x[3]


@inline
def filter_line(w: Vectors) -> Vectors:
    """G w: three taps to six points."""
    at_p = _plus_minus(GP * fma(PP, w[2], w[0]), GP * P, w[1])
    at_q = _plus_minus(GQ * fma(QQ, w[2], w[0]), GQ * Q, w[1])
    return G0 * w[0], at_p[0], at_p[1], at_q[0], at_q[1], w[2]


@inline
def gradient_line(u: Vectors) -> Vectors:
    """G' u: six points to three taps."""
    even_p, even_q = GP * (u[1] + u[2]), GQ * (u[3] + u[4])
    middle = fma(GP * P, u[1] - u[2], GQ * Q * (u[3] - u[4]))
    return fma(G0, u[0], even_p + even_q), middle, fma(QQ, even_q, fma(PP, even_p, u[5]))


@inline
def load_line(source: Address, step: int) -> Vectors:
    """Six vectors, `step` floats apart."""
    return (
        load(source),
        load(source + step),
        load(source + 2 * step),
        load(source + 3 * step),
        load(source + 4 * step),
        load(source + 5 * step),
    )


@inline
def store_line(target: Address, step: int, values: Vectors) -> None:
    """Vectors, `step` floats apart."""
    for i in range(len(values)):
        store(target + i * step, values[i])


@inline
def work_column(work: Address, column: int) -> Vectors:
    """A column of the 6x6 vectors at `work`."""
    return load_line(work + column * LANES, 6 * LANES)
