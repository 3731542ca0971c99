"""BC1 to BC7, against Pillow's decoder and against blocks that are worked out from the specification."""

import numpy as np
import pytest
from PIL import Image

import anylane as al
from anylane.ir import F32, Kind, Shape, Texel, ops

FLOATS = [F32] * 4


def random_blocks(format, *shape):
    size = 8 if format[:3] in ("bc1", "bc4") else 16
    blocks = np.random.default_rng(len(format)).integers(256, size=(*shape, size), dtype=np.uint8)
    if format.startswith("bc7"):
        mode = np.arange(blocks.size // size, dtype=np.uint8).reshape(shape) % 8
        blocks[..., 0] = (blocks[..., 0] | 1) << mode
    return blocks


def by_pillow(blocks, format, width, height):
    name = format.split("-")[0].upper() + "S" * format.endswith(("snorm", "-float"))
    mode = {"BC4": "L", "BC5": "RGB", "BC6": "RGB"}.get(name[:3], "RGBA")
    picture = Image.frombytes(mode, (width, height), blocks.tobytes(), "bcn", int(name[2]), name)
    return np.asarray(picture).reshape(height, width, -1)


def load_all(access, texture, width, height, level=0, **operands):
    at = np.mgrid[:height, :width][::-1].reshape(2, -1).T.astype(np.int32)
    texels = access(ops.TEXTURE_LOAD, texture, FLOATS, coordinate=at, level=0 * at[:, 0] + level, **operands)
    return texels.reshape(height, width, 4)


def block(*fields):
    """From pairs of a value and its width, lowest bits first."""
    number = 0
    for value, width in reversed(fields):
        number = number << width | value % (1 << width)
    return np.frombuffer(number.to_bytes(sum(width for _, width in fields) // 8, "little"), np.uint8).reshape(1, 1, -1)


@pytest.mark.parametrize(
    ("format", "channels", "error"),
    [
        ("bc1-rgba-unorm", 4, 0),
        ("bc2-rgba-unorm", 4, 0),
        ("bc3-rgba-unorm", 4, [0, 0, 0, 1]),
        ("bc4-r-unorm", 1, 1),
        ("bc5-rg-unorm", 2, 1),
        ("bc7-rgba-unorm", 4, 0),
    ],
)
def test_random_blocks_decode_as_in_pillow(access, format, channels, error):
    """Pillow rounds a ramp down to 8 bits."""
    blocks = random_blocks(format, 64, 64)
    got = 255 * load_all(access, al.Texture(blocks, format), 256, 256)[..., :channels]
    assert (abs(got - by_pillow(blocks, format, 256, 256)[..., :channels]) < np.add(error, 1e-4)).all()


def test_signed_ramps_decode_as_in_pillow(access):
    blocks = np.maximum(random_blocks("bc5-rg-snorm", 16, 16).view(np.int8), -127)
    got = 128 + 127 * load_all(access, al.Texture(blocks, "bc5-rg-snorm"), 64, 64)[..., :2]
    np.testing.assert_allclose(got, by_pillow(blocks, "bc5-rg-snorm", 64, 64)[..., :2], atol=1.001)


@pytest.mark.parametrize("format", ["bc6h-rgb-ufloat", "bc6h-rgb-float"])
def test_random_halves_decode_as_in_pillow(access, format):
    """Pillow gives only what lies from 0 to 1, in 8 bits. It loses the sign of an end that is a step from another."""
    blocks = random_blocks(format, 64, 64)
    if format == "bc6h-rgb-float":
        blocks[..., 0] = blocks[..., 0] & 0xE0 | np.resize(np.uint8([3, 15, 30]), (64, 64))
    got = load_all(access, al.Texture(blocks, format), 256, 256)
    np.testing.assert_allclose(255 * got[..., :3].clip(0, 1), by_pillow(blocks, format, 256, 256), atol=1.5)
    assert (got[..., 3] == 1).all()


@pytest.mark.parametrize(
    ("format", "fields", "first_row"),
    [
        ("bc1-rgba-unorm-srgb", [(0, 16), (0xFFFF, 16), (0b11100100, 32)], [0, 1, 0.2122307, 0]),
        ("bc4-r-snorm", [(127, 8), (-128, 8), (0o7210, 48)], [1, -1, 5 / 7, -5 / 7]),
        ("bc4-r-snorm", [(-50, 8), (50, 8), (0o7620, 48)], [-50 / 127, -30 / 127, -1, 1]),
        ("bc6h-rgb-ufloat", [(3, 5), (0, 30), (1023, 30), (0, 3), (15, 4), (8, 56)], [0, 65504, 2.935547, 0]),
        ("bc6h-rgb-float", [(3, 5), (-511, 30), (511, 30), (0, 3), (15, 60)], [-65504, 65504, -65504, -65504]),
        ("bc6h-rgb-float", [(7, 5), (1, 30), (-4, 9), (0, 21), (0, 3), (15, 60)], np.array([46, -108, 46, 46]) / 2**24),
        ("bc6h-rgb-float", [(19, 5), (-1, 123)], [0] * 4),
        ("bc7-rgba-unorm", [(0, 8), (-1, 120)], [0] * 4),
    ],
)
def test_the_red_of_known_blocks(access, format, fields, first_row):
    got = load_all(access, al.Texture(block(*fields), format), 4, 4)
    np.testing.assert_allclose(got[0, :, 0], first_row, rtol=1e-6)


@pytest.mark.parametrize("access", ["check", "cpu", "vulkan", "webgpu"], indirect=True)
def test_levels_whose_sides_are_no_multiple_of_four(access):
    sizes, format = [(18, 10), (9, 5), (4, 2), (2, 1), (1, 1)], "bc7-rgba-unorm"
    levels = [random_blocks(format, -(-height // 4), -(-width // 4)) for width, height in sizes]
    texture = al.Texture(levels, format, size=sizes[0])
    plain = al.Texture([by_pillow(level, format, *size) for level, size in zip(levels, sizes, strict=True)])
    at = np.random.default_rng(0).random((100, 3), np.float32)
    got, expected = (
        access(ops.TEXTURE_SAMPLE, each, FLOATS, al.Sampler("linear"), coordinate=at[:, :2], level=5 * at[:, 2])
        for each in (texture, plain)
    )
    np.testing.assert_array_equal(got, expected)


def test_layers_of_strided_words_follow_changes_to_the_blocks(access):
    words = random_blocks("bc1-rgba-unorm", 3, 2, 4).view(np.uint64)[:, :, ::2, 0]
    texture, operands = (
        al.Texture(words, "bc1-rgba-unorm"),
        {"layer": np.full(64, 2, np.int32), "declared": {"layered": True}},
    )
    for _ in range(2):
        got = np.rint(255 * load_all(access, texture, 8, 8, **operands))
        np.testing.assert_array_equal(got, by_pillow(words[2], "bc1-rgba-unorm", 8, 8))
        words[2] = ~words[2]


@pytest.mark.parametrize(
    ("shapes", "size", "message"),
    [
        ([(32,)], None, r"needs an array of \(rows, columns, 8\) bytes"),
        ([(4, 4, 4)], None, r"needs an array of \(rows, columns, 8\) bytes"),
        ([(2, 2, 8)], (9, 8), r"level 0 is 9 by 8 texels, so .* must be \(2, 3\)"),
        ([(5, 5, 8), (2, 2, 8)], None, r"level 1 is 10 by 10 texels"),
        ([(2, 2, 8)], 8, "width and height"),
    ],
)
def test_blocks_that_do_not_fit_are_refused(shapes, size, message):
    with pytest.raises(al.LaunchError, match=message):
        al.Texture([np.zeros(shape, np.uint8) for shape in shapes], "bc1-rgba-unorm", size=size)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"writable": True}, "bc1-rgba-unorm can only be read"),
        ({"shape": Shape.D1}, "is for 2D, 3D and cube textures"),
        ({"shape": None, "kind": Kind.TEXEL_BUFFER}, "is for 2D, 3D and cube textures"),
        ({"shape": Shape.CUBE}, r"needs blocks of \(faces, rows, columns, bytes\)"),
        ({"texel": Texel("uint32", 4)}, "needs a format of integer channels"),
    ],
)
def test_declarations_that_cannot_be_compressed_are_refused(access, declared, message):
    axes = {Shape.D1: 1, None: 1}.get(declared.get("shape", Shape.D2), 2)
    texture = al.Texture(np.zeros((1, 1, 8), np.uint8), "bc1-rgba-unorm")
    with pytest.raises(al.LaunchError, match=message):
        access(ops.TEXTURE_LOAD, texture, FLOATS, declared=declared, coordinate=np.zeros((1, axes), np.int32))
