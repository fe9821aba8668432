"""Triangles that know what they are made of and whose they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import trimesh

from beamsight.simulation.world.surfaces import SURFACE_ID

Colour = tuple[float, float, float]
"""Linear reflectivity in red, green and blue."""
Span = tuple[float, float]

_CUBE = trimesh.creation.box(bounds=[(0, 0, 0), (1, 1, 1)]).triangles


class Solid(NamedTuple):
    """One convex piece of a thing."""

    triangles: np.ndarray
    surface: str
    colour: Colour
    owner: int = 0
    detail: bool = False
    """Wheels, lamps and windows laid on a body: seen, but left out of the radio's scene."""


def block(
    x_m: Span, y_m: Span, z_m: Span, *, top_x_m: Span | None = None, top_y_m: Span | None = None
) -> np.ndarray:
    """(12, 3, 3) a box, or a frustum if its top has other spans."""
    spans = np.array([[x_m, y_m, z_m], [top_x_m or x_m, top_y_m or y_m, z_m]])
    at_height = spans[_CUBE[..., 2].round().astype(int)]
    return at_height[..., 0] + _CUBE * (at_height[..., 1] - at_height[..., 0])


def turned(points_m: np.ndarray, heading_rad: np.ndarray | float) -> np.ndarray:
    """(..., 3) turned about the z axis."""
    cos, sin = np.cos(heading_rad), np.sin(heading_rad)
    x, y, z = np.moveaxis(points_m, -1, 0)
    return np.stack([cos * x - sin * y, sin * x + cos * y, z], axis=-1)


def unit(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The directions and the lengths of (..., 3)."""
    length = np.sqrt(dot(vectors, vectors))
    return vectors / np.maximum(length, 1e-12)[..., None], length


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


class Obstacles(NamedTuple):
    """Each solid's upright bounding box, around which radio waves bend."""

    centre_m: np.ndarray
    half_size_m: np.ndarray
    heading_rad: np.ndarray
    surface: np.ndarray
    owner: np.ndarray


@dataclass(frozen=True)
class Mesh:
    """Each array has an entry a triangle."""

    triangles: np.ndarray
    normal: np.ndarray
    colour: np.ndarray
    solid: np.ndarray
    """Its place in `obstacles`."""
    obstacles: Obstacles

    @classmethod
    def from_solids(cls, solids: Sequence[Solid]) -> Mesh:
        triangles = np.concatenate([solid.triangles for solid in solids])
        solid = np.repeat(np.arange(len(solids)), [len(each.triangles) for each in solids])
        low = np.array([each.triangles.min(axis=(0, 1)) for each in solids])
        high = np.array([each.triangles.max(axis=(0, 1)) for each in solids])
        return cls(
            triangles=triangles,
            normal=unit(trimesh.triangles.cross(triangles))[0],
            colour=np.array([each.colour for each in solids], np.float32)[solid],
            solid=solid,
            obstacles=Obstacles(
                centre_m=(low + high) / 2,
                half_size_m=(high - low) / 2,
                heading_rad=np.zeros(len(solids)),
                surface=np.array([SURFACE_ID[each.surface] for each in solids]),
                owner=np.array([each.owner for each in solids]),
            ),
        )

    @property
    def surface(self) -> np.ndarray:
        return self.obstacles.surface[self.solid]

    @property
    def owner(self) -> np.ndarray:
        return self.obstacles.owner[self.solid]

    def posed(self, position_m: np.ndarray, heading_rad: np.ndarray) -> Mesh:
        """With each owner turned by its heading and moved to its position."""
        owner, boxes = self.owner, self.obstacles
        box_heading_rad = heading_rad[boxes.owner]
        return replace(
            self,
            triangles=turned(self.triangles, heading_rad[owner, None]) + position_m[owner, None],
            normal=turned(self.normal, heading_rad[owner]),
            obstacles=boxes._replace(
                centre_m=turned(boxes.centre_m, box_heading_rad) + position_m[boxes.owner],
                heading_rad=box_heading_rad,
            ),
        )
