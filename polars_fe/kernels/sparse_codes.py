"""Sparse codes of rows, from the atoms' Gram matrix and each row's products with the atoms."""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel

_NOISE = 1e-12
# The lasso's path seldom has many more bends than there are atoms; this only stops a cycle made by rounding.
_BENDS_PER_ATOM = 20


@kernel
def matching_pursuit(gram: Floats, products: Floats, most: int, codes: Floats) -> None:
    """Orthogonal matching pursuit (Pati, Rezaiifar and Krishnaprasad, 1993) with up to `most` atoms."""
    factor, active, weights = np.zeros((most, most)), np.zeros(most, np.int64), np.zeros(most)
    left = np.zeros(len(gram))
    for row in range(len(products)):
        floor = _NOISE * abs(products[row, _largest(products[row])])
        for size in range(most):
            _combine(gram, active, weights, size, left)
            for atom in range(len(gram)):
                left[atom] = products[row, atom] - left[atom]
            active[size] = _largest(left)
            if not (abs(left[active[size]]) > floor and _extend(factor, gram, active, size)):
                break
            _solve(factor, products[row], active, size + 1, weights)
            for place in range(size + 1):
                codes[row, active[place]] = weights[place]


@kernel
def least_angle(gram: Floats, products: Floats, most: int, alpha: float, codes: Floats) -> None:
    """Least angle regression (Efron and others, 2004) with up to `most` atoms; if `alpha` is over 0, the lasso."""
    atoms = len(gram)
    factor, active, direction = np.zeros((most + 1, most + 1)), np.zeros(most + 1, np.int64), np.zeros(most + 1)
    slopes = np.zeros(atoms)
    for row in range(len(products)):
        left, code = products[row].copy(), codes[row]
        entering, size = _largest(left), 0
        level = abs(left[entering])
        floor = max(alpha, _NOISE * level)
        for _ in range(_BENDS_PER_ATOM * atoms):
            if not level > floor or (entering >= 0 and size == most):
                break
            if entering >= 0:
                active[size] = entering
                size += _extend(factor, gram, active, size)
            # Along this direction the active atoms' correlations all reach 0 after a step of 1.
            _solve(factor, left, active, size, direction)
            _combine(gram, active, direction, size, slopes)
            step, entering, leaving = 1 - alpha / level, -1, -1
            for atom in range(atoms):
                for sign in (-1.0, 1.0):
                    closing = level - sign * slopes[atom]
                    if code[atom] == 0 and closing > 1e-9 * level and level - sign * left[atom] < step * closing:
                        step, entering = max(level - sign * left[atom], 0.0) / closing, atom
            for place in range(size if alpha > 0 else 0):
                if 0 < -code[active[place]] / direction[place] < step:
                    step, entering, leaving = -code[active[place]] / direction[place], -1, place
            for place in range(size):
                code[active[place]] += step * direction[place]
            for atom in range(atoms):
                left[atom] -= step * slopes[atom]
            level *= 1 - step
            if leaving >= 0:
                code[active[leaving]], size = 0.0, size - 1
                for place in range(leaving, size):
                    active[place] = active[place + 1]
                    _extend(factor, gram, active, place)
            elif entering < 0:
                break


@kernel
def _largest(values: Floats) -> int:
    """The place of the greatest magnitude; the first of those equal up to rounding."""
    best = 0
    for place in range(len(values)):
        if abs(values[place]) > abs(values[best]) * (1 + _NOISE):
            best = place
    return best


@kernel
def _combine(gram: Floats, active: Integers, weights: Floats, size: int, result: Floats) -> None:
    result[:] = 0.0
    for place in range(size):
        for atom in range(len(gram)):
            result[atom] += weights[place] * gram[active[place], atom]


@kernel
def _extend(factor: Floats, gram: Floats, active: Integers, size: int) -> bool:
    """Add the atom `active[size]` to the Cholesky factor, unless the earlier ones span it."""
    rest = 0.0
    for place in range(size + 1):
        rest = gram[active[size], active[place]]
        for earlier in range(place):
            rest -= factor[size, earlier] * factor[place, earlier]
        factor[size, place] = rest / factor[place, place] if place < size else np.sqrt(max(rest, 0.0))
    return rest > _NOISE


@kernel
def _solve(factor: Floats, products: Floats, active: Integers, size: int, weights: Floats) -> None:
    """The least-squares weights of the active atoms."""
    for place in range(size):
        weights[place] = products[active[place]]
        for earlier in range(place):
            weights[place] -= factor[place, earlier] * weights[earlier]
        weights[place] /= factor[place, place]
    for place in range(size - 1, -1, -1):
        for later in range(place + 1, size):
            weights[place] -= factor[later, place] * weights[later]
        weights[place] /= factor[place, place]
