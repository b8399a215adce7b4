"""Solving the sliding windows of one image, and the samples that pad it. Call these under `jax.enable_x64`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.interpolator.evidence import Evidence

CONTRAST_FACTORS = (0.1, 16.0)
"""The noise ratio of the busiest and of the calmest places, over that of the image's mean contrast."""

_PRIORS: dict[str, Callable[..., ops.Prior]] = {
    "auto": ops.power_prior,
    "markov": lambda _: ops.markov_prior(),
    "gaussian": lambda _: ops.gaussian_prior(floor=0),  # `line_levels` solves for the floor
}
_REACHES = (1, 2, 4, 8)
# Doubling a window lowers the posterior variance by the expected squared change of the estimate. A window is wide
# enough when that is under this share of the variance.
_TOLERANCE = {"auto": 2e-2, "markov": 1e-5, "gaussian": 1e-5}
_SQUEEZE = 0.75  # of the prior, along a perfectly straight edge
_EDGE_FACTOR = 0.2  # an edge's noise ratio, over that of the mean contrast
_FAINT = 1 / 128  # of the image's range: an edge or a noise under this is hardly seen


class Problem(NamedTuple):
    """All that a window depends on, but for its noise ratio."""

    prior: str
    exponent: float
    sampling: ops.Sampling
    noisy: bool  # visibly

    @classmethod
    def of(cls, prior: str, evidence: Evidence, sampling: ops.Sampling) -> Problem:
        """That of an image."""
        return cls(prior, evidence.exponent, sampling, evidence.sigma > _FAINT * evidence.extent)


class Adaptation(NamedTuple):
    """How the first component's window follows the picture."""

    steering: Any  # (2, ...) the change of its weights with each of the prior's squeezes
    faint: Any  # squared gradient under which a direction fades
    extremes: tuple[Any, ...]  # weights at `CONTRAST_FACTORS`, or none where there is next to no noise
    detail: Any  # squared gradient at the mean contrast
    noise: Any  # variance


class Piece(NamedTuple):
    """(h, w, C) samples, and where they lie."""

    top: int
    left: int
    values: np.ndarray


def component_windows(problem: Problem, ratios: np.ndarray, scales: np.ndarray) -> list[ops.Posterior]:
    """A window for each component. Under `auto`, a weak one is judged by what it adds to the strongest one's error."""
    first = _narrowest(problem, ratios[0])
    others = first.variance.mean() * scales[0] / np.maximum(scales[1:], 1e-30) * (problem.prior == "auto")
    return [first, *(_narrowest(problem, ratio, other) for ratio, other in zip(ratios[1:], others))]


def adaptation(problem: Problem, evidence: Evidence, ratio: float) -> Adaptation:
    """For `auto`. `ratio` is the first component's noise over its prior."""
    exponent, sampling, factors = problem.exponent, problem.sampling, CONTRAST_FACTORS if problem.noisy else ()
    # The squared distances to a diagonal neighbour, and within a sample's own cell.
    apart, within = 2 * sampling.ratio**2, (len(sampling.footprint) ** 2 - 1) / 3
    return Adaptation(
        steering=_steering(exponent, ratio * _EDGE_FACTOR, sampling),
        faint=2 * evidence.sigma**2 + (_FAINT * evidence.extent) ** 2,
        extremes=tuple(_narrowest(problem, ratio * factor).weights for factor in factors),
        detail=evidence.scales[0] * (apart ** (exponent / 2) - within ** (exponent / 2)),
        noise=evidence.sigma**2,
    )


def surroundings(
    samples: np.ndarray, mean: np.ndarray, basis: np.ndarray, problem: Problem, ratios: np.ndarray, reach: int
) -> list[Piece]:
    """The values that the prior predicts on the four sides of the image."""
    (height, width), depth = samples.shape[:2], 2 * reach + 1
    shape = (min(height, 2 * depth - 1), min(width, 2 * depth - 1))

    def of_component(direction: np.ndarray, ratio: float) -> tuple[np.ndarray, ...]:
        extension = np.asarray(_extension(problem.exponent, ratio, problem.prior, problem.sampling, shape, reach))
        return ops.border_strips(samples, extension, lambda rim: (rim - mean) @ direction)

    sides: Sequence[Any] = list(zip(*map(of_component, basis, ratios)))
    places = ((-depth, -depth), (height, -depth), (0, -depth), (0, width))
    return [Piece(top, left, np.stack(side, -1) @ basis + mean) for (top, left), side in zip(places, sides)]


def _narrowest(problem: Problem, ratio: float, other_variance: float = 0) -> ops.Posterior:
    prior, exponent, sampling, noisy = problem
    # The narrowest window, smoothing hard, would turn a slope into steps.
    first, *wider = _REACHES[1:] if noisy and ratio > 1 else _REACHES
    wide = jax.device_get(_window(exponent, ratio, prior, sampling, first))
    for reach in wider:
        narrow, wide = wide, jax.device_get(_window(exponent, ratio, prior, sampling, reach))
        gain = narrow.variance.mean() - wide.variance.mean()
        if gain <= _TOLERANCE[prior] * (wide.variance.mean() + other_variance) + 1e-12:
            return narrow
    return wide


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _window(exponent: float, ratio: float, prior: str, sampling: ops.Sampling, reach: int) -> ops.Posterior:
    return ops.window_filter(
        _PRIORS[prior](exponent), sampling, ratio, step=ops.WINDOW_STEP, reach=reach, free_mean=prior == "auto"
    )


@functools.partial(jax.jit, static_argnums=2)
def _steering(exponent: float, ratio: float, sampling: ops.Sampling) -> Array:
    def weights(*squeezes: Array) -> Array:
        prior = ops.power_prior(exponent, *squeezes)
        return ops.window_filter(prior, sampling, ratio, step=ops.WINDOW_STEP, reach=1, free_mean=True).weights

    return ops.steering_filters(weights, _SQUEEZE)


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _extension(
    exponent: float, ratio: float, prior: str, sampling: ops.Sampling, shape: tuple[int, int], reach: int
) -> Array:
    return ops.extension_weights(
        _PRIORS[prior](exponent), sampling, ratio, shape, reach=reach, free_mean=prior == "auto"
    )
