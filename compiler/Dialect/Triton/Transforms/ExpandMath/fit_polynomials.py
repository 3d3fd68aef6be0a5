"""Prints the minimax polynomials of Elementary.cpp, lowest power first."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

Array = NDArray[np.float64]
Function = Callable[[Array], Array]


def fit(
    name: str,
    target: Function,
    weight: Function,
    interval: tuple[float, float],
    terms: int,
    dtype: type[np.floating] = np.float32,
) -> None:
    """Minimises the largest of `weight * |polynomial - target|` over the interval.

    Each coefficient is rounded to `dtype` before the later ones are fitted again, so that they
    absorb its rounding error.
    """
    low, high = interval
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(1000) + 0.5) / 1000)
    basis = np.vander(x, terms, increasing=True) * weight(x)[:, None]
    rest = target(x) * weight(x)
    coefficients = []
    for first in range(terms):
        # The solver's tolerances are absolute, so it gets an orthonormal basis and only what
        # least squares leaves over, scaled to one.
        q, r = np.linalg.qr(basis[:, first:])
        start = q.T @ rest
        residual = rest - q @ start
        scale = np.abs(residual).max()
        ones = np.ones((len(x), 1))
        solution = optimize.linprog(
            [0] * (terms - first) + [1],
            np.block([[q, -ones], [-q, -ones]]),
            np.concatenate([residual, -residual]) / scale,
            bounds=(None, None),
        )
        coefficients.append(dtype(np.linalg.solve(r, start + scale * solution.x[:-1])[0]))
        rest = rest - coefficients[-1] * basis[:, first]
    print(f"{name}: {{{', '.join(map(str, coefficients))}}}, error {np.abs(rest).max():.2g}")


def per_ulp(y: Array) -> Array:
    """The weight that measures an error of `y` in fp32 ULP."""
    return 2.0 ** (23 - np.floor(np.log2(np.abs(y))))


def relative(name: str, target: Function, interval: tuple[float, float], terms: int) -> None:
    fit(name, target, lambda x: 1 / np.abs(target(x)), interval, terms, np.float64)


def main() -> None:
    ln2 = np.log(2)
    half = (-0.5, 0.5)
    half_ln2 = (-ln2 / 2, ln2 / 2)
    mantissa = (np.sqrt(0.5) - 1, np.sqrt(2) - 1)

    def exp2m1(r: Array) -> Array:
        return np.expm1(r * ln2)

    fit("exp", lambda r: np.expm1(r) / r, lambda r: abs(r) * per_ulp(np.exp(r)), half_ln2, 5)
    fit("exp2", lambda r: exp2m1(r) / r, lambda r: abs(r) * per_ulp(2**r), half, 5)
    fit("exp2m1", lambda r: exp2m1(r) / r, lambda r: r / exp2m1(r), half, 6)
    fit("expm1", lambda r: (np.expm1(r) - r) / r**2, lambda r: abs(r), half_ln2, 5)
    fit("log", lambda r: (np.log1p(r) - r) / r**2, lambda r: abs(r * r / np.log1p(r)), mantissa, 8)
    fit(
        "erf",
        lambda a: np.log2(special.erfc(a)) / a,
        lambda a: a * ln2 * special.erfc(a) / special.erf(a),
        (0, 4),
        8,
    )
    fit(
        "sin",
        lambda s: (np.sinc(np.sqrt(s) / np.pi) - 1) / s,
        lambda s: s / np.sinc(np.sqrt(s) / np.pi),
        (0, 0.8**2),
        3,
    )
    fit("cos", lambda s: (np.cos(np.sqrt(s)) - 1) / s, lambda s: s, (0, 0.8**2), 4)
    relative("wide exp2", lambda r: exp2m1(r) / r, half, 7)
    relative("wide log2", lambda s: 2 / ln2 * np.arctanh(np.sqrt(s)) / np.sqrt(s), (0, 0.0295), 5)


if __name__ == "__main__":
    main()
