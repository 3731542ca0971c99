"""Section 7.18 of Direct3D 11.3's functional specification, one sample at a time, as the text has it.

It shares no code with the library. Levels are arrays of (height, width, channels) or with more or fewer sides.
"""

import itertools
import math

import numpy as np

F = np.float32
FRACTION = 256


def fixed(number):
    """3.2.4.1: the nearest number with 8 bits of fraction, and the even one of two."""
    return round(float(number) * FRACTION) / FRACTION


def reduce_range(u, mode):
    """7.18.6."""
    u = F(0) if math.isnan(u) else F(u)
    if mode == "repeat":
        return u - np.floor(u)
    if mode == "mirror-repeat":
        return (u / 2 - np.trunc(u / 2)) * 2
    return np.clip(u, F(-10), F(10))


def address(texel, count, mode):
    """7.18.9. None is the border."""
    if 0 <= texel < count:
        return texel
    if mode == "clamp-to-border":
        return None
    if mode == "repeat":
        return texel % count
    if mode.startswith("mirror") and texel < 0:
        texel = -texel - 1
    if mode == "mirror-repeat":
        return count - 1 - texel % count if texel // count % 2 else texel % count
    return max(0, min(texel, count - 1))


def along_axis(u, count, mode, linear, offset):
    """7.18.7 and 7.18.8: each texel with its weight."""
    scaled = fixed(reduce_range(u, mode) * F(count) - F(0.5 * linear))
    first = math.floor(scaled)
    weights = [1 - (scaled - first), scaled - first] if linear else [1]
    return [(address(first + step + offset, count, mode), weight) for step, weight in enumerate(weights)]


def footprint(level, sampler, at, linear, offset=None, limits=(-np.inf, np.inf)):
    """The texels with their weights, x changing fastest. `limits` is the format's range, for 7.18.9.1."""
    border = np.clip(sampler.border[: level.shape[-1]], *limits)
    offset = [0] * len(at) if offset is None else map(int, offset)
    axes = map(along_axis, at, level.shape[-2::-1], sampler.address, [linear] * len(at), offset)
    for chosen in itertools.product(*list(axes)[::-1]):
        place, weights = zip(*chosen, strict=True)
        yield border if None in place else level[place], math.prod(weights)


def choose_levels(count, sampler, detail):
    """7.18.10: each level with its weight."""
    detail = fixed(np.clip(detail, -128, 127))
    first = math.floor(detail)
    pairs = [(first, 1 - (detail - first)), (first + 1, detail - first)]
    chosen = pairs if sampler.mip_filter == "linear" else [(math.floor(detail + 0.5), 1)]
    return [(min(max(level, 0), count - 1), weight) for level, weight in chosen]


def sample(levels, sampler, at, detail=0.0, **options):
    """With the end of 7.18.11. A texel whose weight is 0 takes no part, as 7.18.16.2 allows."""
    detail = np.fmax(sampler.min_level, np.fmin(sampler.max_level, F(detail) + F(sampler.bias)))
    linear = (sampler.mag_filter if detail <= 0 else sampler.min_filter) == "linear"
    weighed = [
        (texel.astype(np.float64), weight * share)
        for level, share in choose_levels(len(levels), sampler, detail)
        for texel, weight in footprint(levels[level], sampler, at, linear, **options)
        if weight * share
    ]
    if sampler.reduction != "average":
        return getattr(np, sampler.reduction).reduce([texel for texel, _ in weighed])
    with np.errstate(invalid="ignore"):
        return sum(texel * weight for texel, weight in weighed)


def gather(level, sampler, at, **options):
    top_left, top_right, bottom_left, bottom_right = (t[0] for t, _ in footprint(level, sampler, at, True, **options))
    return [bottom_left, bottom_right, top_right, top_left]


def anisotropy(dx, dy, most):
    """7.18.11, for gradients in texels: the level of detail, the ratio, and the major axis."""
    (xu, xv), (yu, yv) = dx, dy = np.float64([dx, dy])
    f = (xu * yv - yu * xv) ** 2
    if f and dx @ dy:
        a, b, c = xv**2 + yv**2, -2 * (xu * xv + yu * yv), xu**2 + yu**2
        p, q, t, sign = a - c, a + c, math.hypot(a - c, b), math.copysign(1, b)
        dx = np.sqrt(f * np.array([t + p, t - p]) / (t * (q + t))) * [1, sign]
        dy = np.sqrt(f * np.array([t - p, t + p]) / (t * (q - t))) * [-sign, 1]
    axis = dx if dx @ dx > dy @ dy else dy
    major, area = math.hypot(*axis), math.sqrt(f)
    ratio, minor = (major**2 / area, area / major) if major**2 <= most * area else (most, major / most)
    return math.log2(minor), max(1, ratio * minor) if minor < 1 else ratio, axis
