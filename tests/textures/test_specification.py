"""Each device against Direct3D's functional specification."""

import numpy as np
import pytest
from support import direct3d_sampling as direct3d

from anylane.ir import F32, I32, Shape, Texel, ops
from anylane.runtime.textures import Sampler, Texture

everywhere = pytest.mark.parametrize("access", ["check", "cpu", "vulkan", "webgpu"], indirect=True)

FLOATS = [F32] * 4
MODES = ["clamp-to-edge", "repeat", "mirror-repeat", "mirror-clamp-to-edge", "clamp-to-border"]


def chain(random, *sides):
    count = max(sides).bit_length()
    return [random.random([*(max(side >> level, 1) for side in sides), 4], np.float32) for level in range(count)]


def hard_coordinates(random, count, sides):
    """Half are anywhere, and half miss a texel's centre or edge by a rounding error or so."""
    near = random.integers(-4 * sides, 6 * sides, (count, len(sides))) / 2 + random.normal(0, 1e-3, (count, len(sides)))
    return np.concatenate([near / sides, random.uniform(-2, 3, near.shape)]).astype(np.float32)


def check_a_random_sampler(access, seed):
    random = np.random.default_rng(seed)
    sides = random.integers(1, 12, random.integers(1, 4))
    levels, at = chain(random, *sides[::-1].tolist()), hard_coordinates(random, 60, sides)
    sampler = Sampler(
        **{f"{each}_filter": str(random.choice(["nearest", "linear"], p=[0.3, 0.7])) for each in ("min", "mag", "mip")},
        address=random.choice(MODES, 3).tolist(),
        border=random.normal(size=4),
        bias=random.choice([0, 0.75]),
        min_level=random.choice([0, 0, 0.3]),
        max_level=random.choice([np.inf, 1.7]),
        reduction=["average", "minimum", "average", "maximum"][seed % 4],
    )
    detail = np.float32([np.nan, np.inf, -np.inf, 0.499, 0.999, *random.uniform(-2, 4, len(at) - 5)])
    offsets = random.integers(-8, 8, at.shape, np.int32)
    operands = {"coordinate": at, "level": detail, "offset": offsets, "declared": {"shape": Shape(f"{len(sides)}d")}}
    got = access(ops.TEXTURE_SAMPLE, Texture(levels), FLOATS, sampler, **operands)
    expected = [direct3d.sample(levels, sampler, *row, offset=by) for *row, by in zip(at, detail, offsets, strict=True)]
    np.testing.assert_allclose(got, expected, atol=1e-6, err_msg=repr(sampler))


@pytest.mark.parametrize("seed", range(4, 16))
def test_random_samplers(access, seed):
    check_a_random_sampler(access, seed)


@everywhere
@pytest.mark.parametrize("seed", range(2))
def test_random_samplers_on_each_device(access, seed):
    check_a_random_sampler(access, seed)


@everywhere
def test_a_rounding_error_does_not_move_to_another_texel(access):
    width, texels = 1080, np.arange(1080)
    row = np.stack([texels % 251, texels * 0, texels * 0, texels * 0], -1).astype(np.uint8)[None]

    def red(op, filter, places):
        at = np.stack([np.float32(places) * np.float32(1 / width), np.full(width, 0.5, np.float32)], 1)
        return np.rint(255 * access(op, Texture(row), FLOATS, Sampler(filter), coordinate=at))

    np.testing.assert_array_equal(red(ops.TEXTURE_GATHER, "linear", texels + 0.5)[:, 3], row[0, :, 0])
    np.testing.assert_array_equal(red(ops.TEXTURE_SAMPLE, "nearest", texels)[:, 0], row[0, :, 0])


@pytest.mark.parametrize("access", ["vulkan", "webgpu"], indirect=True)
@pytest.mark.parametrize("mip_filter", ["linear", "nearest"])
def test_a_gpus_own_filter_is_only_less_precise(access, mip_filter):
    random, sampler = np.random.default_rng(5), Sampler("linear", mip_filter=mip_filter, address=MODES[:2])
    levels = [np.uint8(255 * level) for level in chain(random, 12, 10)]
    at, detail = hard_coordinates(random, 30, np.array([10, 12])), np.float32(random.integers(-2, 8, 60) / 2)
    at[:4], detail[4:6] = np.float32([[np.nan], [-1e9], [3e38], [1000.3]]), (np.nan, np.inf)
    got = access(ops.TEXTURE_SAMPLE, Texture(levels), FLOATS, sampler, coordinate=at, level=detail)
    expected = [direct3d.sample(levels, sampler, *row) for row in zip(at, detail, strict=True)]
    np.testing.assert_allclose(255 * got, expected, atol=2)


@everywhere
def test_gathers(access):
    random, sampler = np.random.default_rng(0), Sampler("linear", address=("repeat", "mirror-repeat"))
    level, at = chain(random, 7, 5)[0], hard_coordinates(random, 100, np.array([5, 7]))
    offsets = random.integers(-32, 32, at.shape, np.int32)
    got = access(ops.TEXTURE_GATHER, Texture(level), FLOATS, sampler, coordinate=at, offset=offsets)
    expected = [direct3d.gather(level, sampler, each, offset=by) for each, by in zip(at, offsets, strict=True)]
    np.testing.assert_array_equal(got, expected)


@everywhere
@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 3e38), (np.float16, 6e4)])
def test_infinite_and_huge_texels(access, dtype, huge):
    random, sampler = np.random.default_rng(1), Sampler("linear")
    choices = dtype([np.inf, np.inf, -np.inf, huge, -huge, *range(12)])
    levels = [random.choice(choices, (side, side, 1)) for side in (8, 4)]
    at, detail = np.float32(random.integers(0, 33, (300, 2)) / 32), np.float32(random.integers(0, 3, 300) / 2)
    got = access(ops.TEXTURE_SAMPLE, Texture(levels), FLOATS, sampler, coordinate=at, level=detail)
    expected = [direct3d.sample(levels, sampler, *row)[0] for row in zip(at, detail, strict=True)]
    np.testing.assert_allclose(got[:, 0], expected, atol=huge * 1e-6)


@pytest.mark.parametrize("shape", [Shape.D2, Shape.CUBE])
def test_a_constant_picture_stays_exactly_that(access, shape):
    random, colour = np.random.default_rng(2), np.float32([0.1, 1 / 3, 3e38, np.inf])
    levels = [np.broadcast_to(colour, (*[6] * (shape is Shape.CUBE), side, side, 4)) for side in (2, 1)]
    at, dx, dy = random.normal(size=(3, 200, 2 + (shape is Shape.CUBE))).astype(np.float32)
    operands = {"coordinate": at, "gradient_x": 3 * dx, "gradient_y": dy / 2, "declared": {"shape": shape}}
    got = access(ops.TEXTURE_SAMPLE, Texture(levels), FLOATS, Sampler("linear", max_anisotropy=7), **operands)
    assert (got == colour).all()


@everywhere
def test_a_border_is_kept_within_the_range_of_the_format(access):
    sampler = Sampler("linear", address="clamp-to-border", border=(1000, -7, 0.5, 0.25))
    got = access(
        ops.TEXTURE_SAMPLE, Texture(np.zeros((1, 1, 2), np.int8)), FLOATS, sampler, coordinate=np.float32([[0, 0.5]])
    )
    assert got.tolist() == [[0.5, -0.5, 0, 1]]


@pytest.mark.parametrize(
    ("texture", "expected"),
    [
        (Texture(np.zeros((1, 1, 4), np.uint8), "rgba8unorm-srgb"), [1, 0, 0.5, 0.25]),
        (Texture(np.zeros((1, 1), np.uint32), "rg11b10ufloat"), [1000, 0, 0.5, 1]),
        (Texture(np.zeros((1, 1, 4), np.float16)), [1000, -7, 0.5, 0.25]),
        (Texture(np.zeros((1, 1, 4), np.uint8), "rgba8uint"), [255, 0, 0, 0]),
        (Texture(np.zeros((1, 1, 16), np.uint8), "bc5-rg-snorm"), [1, -1, 0, 1]),
        (Texture(np.zeros((1, 1, 16), np.uint8), "bc6h-rgb-ufloat"), [1000, 0, 0.5, 1]),
    ],
    ids=repr,
)
def test_the_range_of_each_encoding(access, texture, expected):
    sampler = Sampler(address="clamp-to-border", border=(1000, -7, 0.5, 0.25))
    type, component = (I32, "uint32") if texture.format == "rgba8uint" else (F32, "float32")
    operands = {"coordinate": np.float32([[-1, 0]]), "declared": {"texel": Texel(component, 4)}}
    assert access(ops.TEXTURE_SAMPLE, texture, [type] * 4, sampler, **operands).tolist() == [expected]


def slanted_gradients(count):
    random = np.random.default_rng(3)
    gradients = random.normal(size=(count, 2, 2)) * 2 ** random.uniform(-2, 4, (count, 2, 1))
    gradients[:3] = [[8, 0], [0, 2]], [[3, 3], [6, 6]], [[0, 0], [0, 5]]
    return gradients.astype(np.float32).swapaxes(0, 1)


def test_the_anisotropic_level_of_detail(access):
    (dx, dy), levels = slanted_gradients(200), chain(np.random.default_rng(0), 16, 32)
    operands = {"coordinate": 0 * dx, "gradient_x": dx / np.float32([32, 16]), "gradient_y": dy / np.float32([32, 16])}
    got = access(ops.TEXTURE_LEVEL, Texture(levels), [F32] * 2, Sampler("linear", max_anisotropy=6), **operands)
    expected = [direct3d.anisotropy(*each, 6)[0] for each in zip(dx, dy, strict=True)]
    np.testing.assert_allclose(got[:, 1], expected, atol=1e-5)


@everywhere
def test_anisotropic_samples_lie_along_the_major_axis(access):
    """The specification leaves open where, so this has them where the manual says."""
    random, sampler = np.random.default_rng(4), Sampler("linear", address="repeat", max_anisotropy=6)
    (dx, dy), levels, at = slanted_gradients(60), chain(random, 32, 32), random.random((60, 2), np.float32)
    got = access(
        ops.TEXTURE_SAMPLE, Texture(levels), FLOATS, sampler, coordinate=at, gradient_x=dx / 32, gradient_y=dy / 32
    )
    for colour, centre, *gradients in zip(got, at, dx, dy, strict=True):
        detail, ratio, axis = direct3d.anisotropy(*gradients, 6)
        places = np.linspace(-0.5, 0.5, int(np.ceil(direct3d.fixed(ratio)))) * (1 - 1 / ratio)
        taken = [direct3d.sample(levels, sampler, centre + place * axis / 32, detail) for place in places]
        np.testing.assert_allclose(colour, np.mean(taken, axis=0), atol=4e-3)
