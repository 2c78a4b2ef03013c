"""The types of generated values. A program has one precision, and the printer spells REAL and its kin in it."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Type:
    single: str
    double: str = ""
    components: int = 1

    def spelled(self, double: bool) -> str:
        return self.double if double and self.double else self.single


REAL = Type("float", "wp.float64")
VEC2 = Type("wp.vec2", "wp.vec2d", 2)
VEC3 = Type("wp.vec3", "wp.vec3d", 3)
VEC4 = Type("wp.vec4", "wp.vec4d", 4)
MAT22 = Type("wp.mat22", "wp.mat22d", 4)
MAT33 = Type("wp.mat33", "wp.mat33d", 9)
SPATIAL = Type("wp.spatial_vector", "wp.spatial_vectord", 6)
# Rotations stay of unit length: no operation scales or adds them.
QUAT = Type("wp.quat", "wp.quatd", 4)
TRANSFORM = Type("wp.transform", "wp.transformd", 7)
INT = Type("int")
UINT = Type("wp.uint32")
BOOL = Type("bool")
TILE = Type("tile")

# Types of array cells that a kernel converts on the way in and out.
FLOAT16 = Type("wp.float16")
FLOAT64 = Type("wp.float64")
UINT8 = Type("wp.uint8")
INT16 = Type("wp.int16")
INT64 = Type("wp.int64")

# Of what is not a value: an array's name, a function passed by name, a tuple.
OPAQUE = Type("")

DISCRETE = (INT, UINT, BOOL, UINT8, INT16, INT64)
# Those that can be added and scaled, and so can absorb any other value.
LINEAR = (REAL, VEC2, VEC3, VEC4, MAT22, MAT33, SPATIAL)
