"""The images that a pass paints on. Like any image, they are caches of their arrays, and keep between draws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from anylane.ir import Shape
from anylane.runtime.drawing import Draw
from anylane.runtime.gpu.bindings import Bindings
from anylane.runtime.gpu.images import ImageKind, ImageView
from anylane.runtime.textures import Extent, Image


class Attachments(NamedTuple):
    colors: Sequence[ImageView] = ()
    depth: ImageView | None = None
    stencil: ImageView | None = None
    """With `depth`, another aspect of the same image."""

    @property
    def tested(self) -> ImageView | None:
        """The image of depths, or of stencil values, or of both."""
        return self.depth or self.stencil

    @property
    def extent(self) -> Extent:
        view = self.tested or self.colors[0]
        return view.kind.extent.at(view.levels[0].number)


def tested_kind(draw: Draw) -> ImageKind | None:
    """That of the image behind `Attachments.tested`."""
    _, depth, stencil, _ = draw.targets
    image = depth or stencil
    return image and kind_of(image, draw)._replace(has_stencil=stencil is not None)


def kind_of(target: Image, draw: Draw) -> ImageKind:
    return ImageKind(target.format, Shape.D2, target.extent._replace(samples=draw.state.samples))


def attachments_of(draw: Draw, bindings: Bindings) -> Attachments:
    (colors, depth, stencil, _), state = draw.targets, draw.state
    views = [bindings.image(each, Shape.D2, True, is_attachment=True) for each in colors]
    if stencil is None:
        return Attachments(views, depth and bindings.image(depth, Shape.D2, state.depth_write, is_attachment=True))
    depths = depth and bindings.aspect(depth, stencil, state.depth_write)
    return Attachments(views, depths, bindings.aspect(stencil, depth or stencil, state.stencil.writes))
