"""A point against triangles. `triangles` goes by lane, face, corner and axis, and `point` by lane and axis."""

import numpy as np

from warpmill.reference.builtins.geometry.bodies import dot, norm, normals
from warpmill.reference.machine.types import Data


def closest_weights(triangles: Data, point: Data) -> Data:
    """For each face, the weights of its corners at its closest point: the point's shadow, or else on a side."""
    corners = triangles - point[:, None, None]
    following, normal = np.roll(corners, -1, axis=2), normals(triangles)
    shadow = dot(np.cross(following, np.roll(corners, -2, axis=2)), normal[:, :, None]) / dot(normal, normal)[..., None]
    sides = following - corners
    along = np.clip(-dot(corners, sides) / dot(sides, sides), 0, 1)
    nearest = norm(corners + along[..., None] * sides).argmin(axis=2)[..., None] == np.arange(3)
    on_side = nearest * (1 - along) + np.roll(nearest * along, 1, axis=2)
    return np.where((shadow >= 0).all(axis=2, keepdims=True), shadow, on_side)


def furthest_weights(triangles: Data, point: Data) -> Data:
    return np.asarray(np.eye(3)[norm(triangles - point[:, None, None]).argmax(axis=2)])


def offsets(triangles: Data, weights: Data, point: Data) -> Data:
    """From each face's weighted point to `point`."""
    return np.asarray(point[:, None] - np.einsum("lfc,lfck->lfk", weights, triangles))


def encloses(triangles: Data, point: Data) -> Data:
    """By the solid angle, as Van Oosterom and Strackee (1983) give it: a whole sphere from inside, and else none."""
    corners = triangles - point[:, None, None]
    a, b, c = np.moveaxis(corners / norm(corners)[..., None], 2, 0)
    halves = np.arctan2(dot(a, np.cross(b, c)), 1 + dot(a, b) + dot(b, c) + dot(c, a))
    return np.asarray(halves.sum(axis=1) > np.pi)
