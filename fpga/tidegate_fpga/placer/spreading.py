"""Roughly where each group belongs, before places are counted.

Links pull like strings, and harder while their paths are late. LUTs repel LUTs, and flip-flops
flip-flops, like electric charges whose strength grows until they cover the chip evenly. Idle
charges take up whatever room is left over.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .design import Design
from .problem import NO_LAYER, TILE_PLACES, Floats, Indices, Problem
from .timing import analyse

_STEPS = 1000
_FILL = 0.88  # of a tile's places, where there is logic
_IDLE_CHARGE = 2
_REPULSION = 1e-4, 1.0
_SOFTNESS = 8.0, 0.5  # tiles within which a link pulls like a spring
_MOMENTUM = 0.9
_SPARE_SLACK = 0.9
_HARDEST_PULL = 8
_SEATING = range(300, 500)  # steps over which blocks take their sites


class Positions(NamedTuple):
    """Of every cell, in tiles."""

    xs: Floats
    ys: Floats


def spread(design: Design, seed: int) -> Positions:
    """Also gives each multiplier and RAM that has no site the nearest free one."""
    problem, rng = design.problem, np.random.default_rng(seed)
    (height, width), count = problem.logic.shape, len(design.cells)
    room = _FILL * TILE_PLACES * problem.logic

    # Bodies move; each is a group, a block, a pin or an idle charge. Points ride on bodies.
    used = np.bincount(problem.layers)[:NO_LAYER]
    idle = np.repeat(range(NO_LAYER), np.maximum(room.sum() - used, 0).astype(int) // _IDLE_CHARGE)
    blocks = count - len(problem.groups)
    layers = np.concatenate([problem.layers, np.full(blocks, NO_LAYER), idle]).astype(np.int32)
    charges = np.repeat(np.float32([1, 0, _IDLE_CHARGE]), [len(problem.groups), blocks, len(idle)])
    charges[layers == NO_LAYER] = 0
    groups = len(problem.alignments)
    bodies = np.concatenate(
        [problem.groups, groups + np.arange(blocks + len(idle), dtype=np.int32)]
    )
    offsets = np.zeros(len(bodies), np.float32)
    offsets[: len(problem.offsets)] = problem.offsets / TILE_PLACES
    lengths = np.zeros(bodies[-1] + 1, np.float32)
    np.maximum.at(lengths, bodies, offsets)

    size = np.float32([[width], [height]])
    at = size * rng.uniform(0.45, 0.55, (2, len(lengths))).astype(np.float32)
    at[:, bodies[count:]] = (size - 1) * rng.random((2, len(idle)))
    free, speeds = np.ones(len(lengths), np.float32), np.zeros_like(at)
    unseated = [n for n in range(len(problem.groups), count) if n not in design.sites]
    for cell, site in design.sites.items():
        at[:, bodies[cell]], free[bodies[cell]] = site[:2], 0
    turns = np.array_split(rng.permutation(unseated), len(_SEATING))
    urgency, field = np.zeros_like(problem.weights), _Field(room)

    for step, progress in enumerate(np.linspace(0, 1, _STEPS)):
        repulsion, softness = (a * (b / a) ** progress for a, b in (_REPULSION, _SOFTNESS))
        xs, ys = at[0, bodies] + offsets, at[1, bodies]
        if step >= _SEATING.start and step % 5 == 0:
            late = _SPARE_SLACK - analyse(problem, xs, ys)[1]
            urgency = np.clip(0.98 * urgency + 0.1 * late, 0, _HARDEST_PULL)
        forces = np.zeros((3, len(lengths)), np.float32)  # across, down, and their stiffness
        _pull(problem, bodies, xs, ys, problem.weights + urgency, softness, forces)
        density = _splat(layers, charges, xs, ys, height, width)
        _push(bodies, layers, charges * repulsion, xs, ys, density, field(density), forces)
        speeds = (_MOMENTUM * speeds + 0.5 * forces[:2] / (forces[2] + 1e-9)) * free
        moved = at + speeds
        at = np.where(free, np.clip(moved, 1, size - 2 - lengths * np.float32([[1], [0]])), at)
        for cell in turns[step - _SEATING.start] if step in _SEATING else ():
            body, taken = bodies[cell], set(design.sites.values())
            site = design.die.nearest(design.cells[cell]["type"], *at[:, body], taken)
            design.sites[cell], at[:, body], free[body] = site, site[:2], 0
    return Positions((at[0, bodies] + offsets)[:count], at[1, bodies][:count])


class _Field:
    """The electric field of each layer's excess charge, in a box that it cannot leave."""

    def __init__(self, room: NDArray[np.float64]) -> None:
        self._share = room / room.sum()
        waves = [np.pi * np.arange(count) / count for count in room.shape]
        self._bases = []
        for wave in waves:
            phases = np.outer(wave, np.arange(len(wave)) + 0.5)
            scale = np.sqrt(np.where(wave, 2, 1) / len(wave))[:, None]
            self._bases.append(scale * [np.cos(phases), np.sin(phases) * wave[:, None]])
        self._squares = np.add.outer(waves[0] ** 2, waves[1] ** 2)
        self._squares[0, 0] = np.inf

    def __call__(self, density: Floats) -> Floats:
        """For each layer: across and down, at each tile."""
        (cos_y, sin_y), (cos_x, sin_x) = self._bases
        fields = []
        for layer in density:
            excess = layer - layer.sum(dtype=np.float64) * self._share
            potential = _product(cos_y, excess, cos_x.T) / self._squares
            fields.append(
                [_product(cos_y.T, potential, sin_x), _product(sin_y.T, potential, cos_x)]
            )
        return np.array(fields, np.float32)


def _product(*matrices: NDArray) -> Floats:
    return reduce(_times, (np.ascontiguousarray(matrix, np.float32) for matrix in matrices))


@njit(cache=True)
def _times(a: Floats, b: Floats) -> Floats:
    """``a @ b``. BLAS rounds differently on each processor, and so would place differently."""
    product = np.zeros((len(a), b.shape[1]), np.float32)
    for row in range(len(a)):
        for inner in range(len(b)):
            for column in range(b.shape[1]):
                product[row, column] += a[row, inner] * b[inner, column]
    return product


@njit(cache=True)
def _pull(
    problem: Problem,
    bodies: Indices,
    xs: Floats,
    ys: Floats,
    weights: Floats,
    softness: float,
    forces: Floats,
) -> None:
    for link in range(len(weights)):
        driver, sink = problem.drivers[link], problem.sinks[link]
        a, b = bodies[driver], bodies[sink]
        if a != b:
            across, down = xs[sink] - xs[driver], ys[sink] - ys[driver]
            stiff_x = weights[link] / (abs(across) + softness)
            stiff_y = weights[link] / (abs(down) + softness)
            for body, sign in (a, 1), (b, -1):
                forces[0, body] += sign * stiff_x * across
                forces[1, body] += sign * stiff_y * down
                forces[2, body] += max(stiff_x, stiff_y)


@njit(cache=True, inline="always")
def _corners(x: float, y: float) -> tuple[tuple[int, int, float], ...]:
    """The four tiles round a point, and the share of each."""
    left, top = int(x), int(y)
    right, below = x - left, y - top
    return (
        (top, left, (1 - below) * (1 - right)),
        (top, left + 1, (1 - below) * right),
        (top + 1, left, below * (1 - right)),
        (top + 1, left + 1, below * right),
    )


@njit(cache=True)
def _splat(
    layers: Indices, charges: Floats, xs: Floats, ys: Floats, height: int, width: int
) -> Floats:
    density = np.zeros((NO_LAYER, height, width), np.float32)
    for point in range(len(charges)):
        if charges[point]:
            for y, x, share in _corners(xs[point], ys[point]):
                density[layers[point], y, x] += share * charges[point]
    return density


@njit(cache=True)
def _push(
    bodies: Indices,
    layers: Indices,
    charges: Floats,
    xs: Floats,
    ys: Floats,
    density: Floats,
    field: Floats,
    forces: Floats,
) -> None:
    for point in range(len(charges)):
        if charges[point]:
            body, layer = bodies[point], layers[point]
            for y, x, share in _corners(xs[point], ys[point]):
                charge = share * charges[point]
                forces[0, body] += charge * field[layer, 0, y, x]
                forces[1, body] += charge * field[layer, 1, y, x]
                forces[2, body] += charge * max(density[layer, y, x], TILE_PLACES)
