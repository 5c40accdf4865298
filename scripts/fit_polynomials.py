#!/usr/bin/env python3
"""Prints compiler/polynomials.h: minimax coefficients for the approximate functions, by the Remez exchange."""

import math
from collections.abc import Callable
from decimal import Decimal, getcontext
from itertools import groupby

Function = Callable[[Decimal], Decimal]
GRID_POINTS = 1000


def series(term: Callable[[int], Decimal], terms: int) -> Decimal:
    return sum((term(k) for k in range(terms)), Decimal(0))


def arctan_of_inverse(n: int) -> Decimal:
    return series(lambda k: Decimal((-1) ** k) / ((2 * k + 1) * n ** (2 * k + 1)), 300)


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    """Gauss-Jordan elimination on an augmented matrix."""
    for i in range(len(rows)):
        _, best = max((abs(rows[j][i]), j) for j in range(i, len(rows)))
        rows[i], rows[best] = rows[best], rows[i]
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def horner(coefficients: list[Decimal], x: Decimal) -> Decimal:
    total = Decimal(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def remez(f: Function, weight: Function, low: float, high: float, count: int) -> tuple[list[Decimal], Decimal]:
    """The `count` coefficients, lowest first, that minimize the greatest weighted error; and that error."""
    angles = (math.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    xs = [Decimal(low + (high - low) * (1 - math.cos(angle)) / 2) for angle in angles]
    ys = [f(x) for x in xs]
    weights = [weight(x) for x in xs]
    nodes = [(GRID_POINTS - 1) * (2 * i + 1) // (2 * count + 2) for i in range(count + 1)]
    while True:
        rows = [[*(xs[n] ** k for k in range(count)), (-1) ** i / weights[n], ys[n]] for i, n in enumerate(nodes)]
        coefficients = solve(rows)[:count]
        errors = [(horner(coefficients, x) - y) * w for x, y, w in zip(xs, ys, weights, strict=True)]
        runs = groupby(enumerate(errors), key=lambda point: point[1] > 0)
        peaks = [max(run, key=lambda point: abs(point[1]))[0] for _, run in runs]
        while len(peaks) > count + 1:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        if peaks == nodes:
            return coefficients, max(abs(error) for error in errors)
        nodes = peaks


def emit(name: str, meaning: str, fit: tuple[list[Decimal], Decimal]) -> None:
    coefficients, error = fit
    print(f"/// {meaning}; error {error:.1e}.")
    print(f"inline constexpr std::array {name} = {{{', '.join(repr(float(c)) for c in coefficients)}}};\n")


def main() -> None:
    getcontext().prec = 400
    pi = 16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239)
    words = [int(2 / pi * 2 ** (64 * i)) % 2**64 for i in range(20)]
    getcontext().prec = 80
    root_pi = pi.sqrt()

    def erf(x: Decimal) -> Decimal:
        return 2 * x / root_pi * series(lambda k: (-x * x) ** k / (math.factorial(k) * (2 * k + 1)), 200)

    def erf_weight(end: float) -> Function:
        """Levels off, so that the fit stays close where erf has to round to 1."""
        floor = 10 * (1 - erf(Decimal(end)))
        return lambda x: x * (1 - erf(x) + floor) / erf(x)

    def atanh_tail(first: int) -> Function:
        return lambda z: series(lambda k: 2 * z**k / (2 * k + first), 50)

    def taylor_tail(first: int) -> Function:
        return lambda z: series(lambda k: -((-z) ** k) / math.factorial(2 * k + first), 30)

    print("// Printed by scripts/fit_polynomials.py. Coefficients are lowest first, and errors are relative.")
    print("#pragma once\n\n#include <array>\n#include <cstdint>\n\nnamespace weft::polynomials {\n")
    for bits, erf_end, counts in ((32, 4.0, (5, 3, 9, 3, 4)), (64, 6.0, (11, 7, 24, 6, 7))):
        fits: list[tuple[str, str, Function, Function, float, float]] = [
            ("exp", "(eʳ - 1 - r) / r² in r", lambda r: (r.exp() - 1 - r) / r**2, abs, -0.3467, 0.3467),
            ("log", "(2·atanh(s) - 2·s) / s³ in s²", atanh_tail(3), lambda z: z / 2, 0, 0.0295),
            ("erf", "log(1 - erf(x)) / x in x", lambda x: (1 - erf(x)).ln() / x, erf_weight(erf_end), 0, erf_end),
            ("sin", "(sin(r) - r) / r³ in r²", taylor_tail(3), abs, 0, 0.617),
            ("cos", "(cos(r) - 1) / r² in r²", taylor_tail(2), abs, 0, 0.617),
        ]
        for (name, meaning, f, weight, low, high), count in zip(fits, counts, strict=True):
            emit(f"{name}{bits}", meaning, remez(f, weight, low, high, count))
    emit("long_log", "(2·atanh(s) - 2·s - ⅔·s³) / s⁵ in s²", remez(atanh_tail(5), lambda z: z * z / 2, 0, 0.0295, 7))
    print("/// 2/π in binary: one word before the point, and the rest after it.")
    print(f"inline constexpr std::array<uint64_t, 20> two_over_pi = {{{', '.join(hex(word) for word in words)}}};\n")
    print("}  // namespace weft::polynomials")


if __name__ == "__main__":
    main()
