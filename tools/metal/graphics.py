"""Draws and launches of SDL2's and ANGLE's functions. Each gives the arrays that it fills, with NumPy's results."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import anylane as al
from metal.launch import Array, Out, exact, integers, ints, normal
from metal.translation import library

Case = Callable[[str], Iterator[Out]]

HEIGHT, WIDTH = 24, 40
_LEFT, _TOP, _COLUMNS, _ROWS = 4, 6, 32, 16
"""The pixels that SDL2's quad covers."""
_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], np.float32)
_FILTERING = 0.01
"""A GPU may round the weights of its filters."""
_BT601 = {
    "offset": [-16 / 255, -0.5, -0.5],
    "Rcoeff": [1.1644, 0, 1.596],
    "Gcoeff": [1.1644, -0.3918, -0.813],
    "Bcoeff": [1.1644, 2.0172, 0],
}
_TEXTURE_TYPES = {"2d": 0, "multisampled": 1, "array": 2, "cube": 3, "3d": 4}
_RGBA8 = 210
"""ANGLE's number for the format."""


def _bilinear(texels: Array, rows: int, columns: int) -> Array:
    """Stretched over so many pixels, with clamped edges."""
    for axis, count in enumerate((rows, columns)):
        side = texels.shape[axis]
        places = (np.arange(count) + 0.5) * side / count - 0.5
        texels = np.apply_along_axis(partial(np.interp, places, np.arange(side)), axis, texels)
    return texels


def _bytes(*shape: int, seed: int = 0) -> Array:
    return integers(*shape, dtype=np.uint8, seed=seed)


def _quad(kind: str, fragment: str, args: dict[str, object], texels: Array, device: str) -> Iterator[Out]:
    """SDL2 places quads in pixels from the top left corner. The tint changes from the left edge to the right."""
    tints = np.array([[1, 0.5, 0.25, 1], [0.5, 1, 0.75, 0.5]], np.float32)
    across = (np.arange(_COLUMNS)[:, None] + 0.5) / _COLUMNS
    expected = np.full((HEIGHT, WIDTH, 4), 77.0)
    expected[_TOP : _TOP + _ROWS, _LEFT : _LEFT + _COLUMNS] = texels * (tints[0] + across * (tints[1] - tints[0]))
    target = Out(expected, tolerance=_FILTERING / 77)
    projection = np.array([[2 / WIDTH, 0, 0, 0], [0, -2 / HEIGHT, 0, 0], [0, 0, 1, 0], [-1, 1, 0, 1]], np.float32)
    transform = np.array([[_COLUMNS, 0, 0, 0], [0, _ROWS, 0, 0], [0, 0, 1, 0], [_LEFT, _TOP, 0, 1]], np.float32)
    vertices = {"position": _CORNERS, "color": tints[[0, 1, 0, 1]]} | ({"texcoord": _CORNERS} if args else {})
    stages = library("sdl2")[f"SDL_{kind}_vertex"], library("sdl2")[f"SDL_{fragment}_fragment"]
    matrices = {"projection": projection, "transform": transform}
    al.Renderer(*stages, topology="triangle-strip").draw(
        matrices | args, target.array, vertices=vertices, device=device
    )
    yield target


def _solid(device: str) -> Iterator[Out]:
    return _quad("Solid", "Solid", {}, np.ones(4), device)


def _copy(filter: str, device: str) -> Iterator[Out]:
    picture = _bytes(4, 8, 4)
    stretched = _bilinear(exact(picture), _ROWS, _COLUMNS) if filter == "linear" else picture.repeat(4, 0).repeat(4, 1)
    return _quad("Copy", "Copy", {"tex": picture, "s": al.Sampler(filter)}, stretched / 255, device)


def _video(fragment: str, device: str) -> Iterator[Out]:
    luma, chroma = _bytes(8, 16, 1), _bytes(4, 8, 2)
    yuv = np.concatenate([_bilinear(plane / 255, _ROWS, _COLUMNS) for plane in (luma, chroma)], -1) + _BT601["offset"]
    rgb = yuv @ np.array([_BT601[f"{channel}coeff"] for channel in "RGB"]).T
    planes = {"YUV": chroma.transpose(2, 0, 1), "NV12": chroma, "NV21": chroma[..., ::-1]}[fragment]
    args: dict[str, object] = {"texY": luma, "texUV": planes, "s": al.Sampler("linear"), "decode": _BT601}
    return _quad("Copy", fragment, args, np.concatenate([rgb, np.ones_like(rgb[..., :1])], -1), device)


def _angle(name: str, **constants: object) -> al.Program:
    """Constants that are not given are zero."""
    program = library("angle")[name]
    return program.specialize({each.name: constants.get(each.name, 0) for each in program.interface.constants})


def _source(kind: str, make: Callable[..., Array]) -> tuple[al.Texture, Array]:
    """A texture of this kind, and the picture in its layer 2, at level 1 if it has levels."""
    planes = {"2d": (), "multisampled": (), "array": (3,), "cube": (6,), "3d": (8,)}[kind]
    if kind == "multisampled":
        samples = make(8, 8, 4, 4)
        return al.Texture(samples), exact(samples).mean(2)
    level = make(*((4,) if kind == "3d" else planes), 8, 8, 4)
    return al.Texture([make(*planes, 16, 16, 4), level]), level[2] if planes else level


def _blit(renderer: al.Renderer, texture: al.Texture, device: str, targets: list[Array], depth: Any = None) -> None:
    options = {"srcTexCoords": [0, 1, 1, 0], "srcLevel": 1, "srcLayer": 2, "dstLuminance": False, "padding": [0] * 7}
    args = {"options": options, "texture0": texture} | ({"sampler0": al.Sampler()} if targets else {})
    renderer.draw(args, targets, count=4, depth=depth, device=device)


def _blit_colour(kind: str, device: str) -> Iterator[Out]:
    texture, picture = _source(kind, normal)
    constants = {"kNumColorOutputs": 2, "kPremultiplyAlpha": True, "kSourceTextureType": _TEXTURE_TYPES[kind]}
    targets = [Out(np.concatenate([picture[..., :3] * picture[..., 3:], picture[..., 3:]], -1)) for _ in range(2)]
    renderer = al.Renderer(_angle("blitVS"), _angle("blitFloatFS", **constants), topology="triangle-strip")
    _blit(renderer, texture, device, [target.array for target in targets])
    yield from targets


def _blit_integers(kind: str, device: str) -> Iterator[Out]:
    texture, picture = _source(kind, partial(integers, dtype=np.int32))
    fragment = _angle("blitIntFS", kNumColorOutputs=1, kSourceTextureType=_TEXTURE_TYPES[kind])
    target = Out(picture, np.int32)
    _blit(al.Renderer(_angle("blitVS"), fragment, topology="triangle-strip"), texture, device, [target.array])
    yield target


def _blit_depth(device: str) -> Iterator[Out]:
    """The function's own sampler has no mip filter, so it reads the first level whatever it is asked for."""
    texture = al.Texture([_bytes(3, 8, 8, 4), _bytes(3, 4, 4, 4)])
    picture = texture.levels[0][2]
    fragment, depth = _angle("blitDepthFS", kSourceTextureType=_TEXTURE_TYPES["array"]), Out(picture[..., 0] / 255)
    renderer = al.Renderer(_angle("blitVS"), fragment, topology="triangle-strip", depth_compare="always")
    depth.array[:] = 1
    _blit(renderer, texture, device, [], depth.array)
    yield depth


def _clear(device: str) -> Iterator[Out]:
    colour = [0.25, -2, 3, 0.5]
    first, untouched, depth = Out(np.tile(colour, (4, 6, 1))), Out(np.full((4, 6, 4), 77)), Out(np.full((4, 6), 0.375))
    depth.array[:] = 1
    renderer = al.Renderer(_angle("clearVS"), _angle("clearFloatFS", kNumColorOutputs=1))
    args = {"clearParams": {"clearColor": colour, "clearDepth": 0.375}}
    renderer.draw(args, [first.array, untouched.array], count=3, depth=depth.array, device=device)
    yield from (first, untouched, depth)


def _mipmaps(name: str, planes: int, device: str) -> Iterator[Out]:
    """Each level is the mean of the one before, over squares, or over cubes in three dimensions."""
    is_solid = name == "3D"
    shape = (planes, 16, 16, 4) if planes else (16, 16, 4)
    levels = [exact(source := normal(*shape))]
    for _ in range(4):
        level = levels[-1]
        for axis in (-2, -3, -4)[: 2 + is_solid]:
            level = (
                level.take(range(0, level.shape[axis], 2), axis) + level.take(range(1, level.shape[axis], 2), axis)
            ) / 2
        levels.append(level)
    outs = [Out(level, tolerance=_FILTERING) for level in levels[1:]]
    args = {f"dstMip{number}": out.array for number, out in enumerate(outs, 1)}
    options = {"srcLevel": 0, "numMipLevelsToGen": 4, "sRGB": False}
    size = (8, 8, 8 if is_solid else 1)
    _angle(f"generate{name}Mipmaps").launch(
        {"srcTexture": source, "options": options, **args},
        groups=(1, 1, 1 if is_solid else max(planes, 1)),
        group_size=size,
        device=device,
    )
    yield from outs


def _texture_to_buffer(kind: str, device: str) -> Iterator[Out]:
    texture, picture = _source(kind, _bytes)
    out = Out(picture[::-1][1:6, 2:5], np.uint8)
    options = {
        "copySize": [3, 5],
        "textureOffset": [2, 2],
        "bufferStartOffset": 0,
        "pixelSize": 4,
        "bufferRowPitch": 12,
        "textureLevel": 1,
        "textureLayer": 2,
        "reverseTextureRowOrder": True,
    }
    program = _angle("writeFromFloatTextureToBufferCS", kCopyFormatType=_RGBA8, kCopyTextureType=_TEXTURE_TYPES[kind])
    args = {"options": options, "texture0": texture, "buffer": out.array}
    program.launch(args, groups=1, group_size=(8, 8), device=device)
    yield out


def _stencil_to_buffer(device: str) -> Iterator[Out]:
    texture = _bytes(6, 8, 8)
    out = Out(texture[2], np.uint8)
    options = {
        "srcStartTexCoords": [1 / 16] * 2,
        "srcTexCoordSteps": [1 / 8] * 2,
        "srcLevel": 0,
        "srcLayer": 2,
        "dstSize": [8, 8],
        "dstBufferRowPitch": 8,
        "resolveMS": False,
    }
    program = _angle("blitStencilToBufferCS", kSourceTexture2Type=_TEXTURE_TYPES["cube"])
    program.launch({0: options, 1: out.array, "texture1": texture}, threads=(8, 8), group_size=(8, 8), device=device)
    yield out


def _triangle_fan(device: str) -> Iterator[Out]:
    out = Out(np.array([[vertex - 1, vertex, 5] for vertex in range(7, 75)]), np.uint32)
    _angle("genTriFanIndicesFromArray").launch({0: ints(5, 68), 2: out.array}, threads=68, device=device)
    yield out


def _unaligned_indices(device: str) -> Iterator[Out]:
    data = _bytes(201)
    out = Out(data[1:].copy().view(np.uint16), np.uint16)
    _angle("convertIndexU16").launch([ints(1, 100, 0), data, out.array], groups=2, group_size=64, device=device)
    yield out


def _vertices_as_compute(device: str) -> Iterator[Out]:
    """A vertex function that only writes a buffer: it gives three components of two bytes a fourth."""
    data = integers(9, 3, dtype=np.uint16)
    out = Out(np.column_stack([data, np.full(9, 0x3C00)]), np.uint16)
    options = ints(0, 6, 2, 3, 0x3C00, 0, 8, 4, 9)
    _angle("expandVertexFormatComponentsVS").as_compute().launch([options, data, out.array], threads=9, device=device)
    yield out


DRAWS: dict[str, Case] = {
    "SDL_Solid": _solid,
    **{f"SDL_Copy/{filter}": partial(_copy, filter) for filter in ("nearest", "linear")},
    **{f"SDL_{name}": partial(_video, name) for name in ("YUV", "NV12", "NV21")},
    **{f"blitFloatFS/{kind}": partial(_blit_colour, kind) for kind in _TEXTURE_TYPES},
    **{f"blitIntFS/{kind}": partial(_blit_integers, kind) for kind in ("2d", "array", "cube")},
    "blitDepthFS": _blit_depth,
    "clearFloatFS": _clear,
}
LAUNCHES: dict[str, Case] = {
    **{
        f"generate{name}Mipmaps": partial(_mipmaps, name, planes)
        for name, planes in {"2D": 0, "2DArray": 3, "Cube": 6, "3D": 16}.items()
    },
    **{f"writeFromFloatTextureToBufferCS/{kind}": partial(_texture_to_buffer, kind) for kind in ("2d", "cube", "3d")},
    "blitStencilToBufferCS": _stencil_to_buffer,
    "genTriFanIndicesFromArray": _triangle_fan,
    "convertIndexU16": _unaligned_indices,
    "expandVertexFormatComponentsVS": _vertices_as_compute,
}
