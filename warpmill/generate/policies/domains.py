"""The domains: fields of work, such as rigid bodies, whose recipes may be combined in one kernel."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from warpmill.generate.types import REAL, Type, named

_ONE_INDEX = ("tid", "tid", "i", "i", "idx", "{}", "{}_id", "{}_idx", "{}id")
_TWO_INDICES = ("i j", "i j", "row col", "x y", "ix iy")


def weights(text: str) -> dict[Type, float]:
    """Read types with their weights, such as `float:6 vec3:3`."""
    return {named(name): float(weight) for name, weight in (word.split(":") for word in text.split())}


@dataclass(frozen=True, eq=False)
class Domain:
    # What the column `domain` holds. It must not be a name in `wp.`, since `--hold-out` takes those too.
    name: str
    # Its own files in the data folder, and nouns for what one thread works on. Both are separated by spaces.
    own_files: str
    subjects: str
    # Names for the results of `wp.tid()`, in which `{}` stands for the subject.
    index_names: tuple[str, ...] = _ONE_INDEX
    _: KW_ONLY
    # The weights of the types that recipes call T. If this is empty, the policy's `values` are used.
    elements: Mapping[Type, float] = field(default_factory=lambda: {REAL: 1.0})
    # The quantity that a formula may begin with when no value is at hand.
    start: str = ""
    is_tiled: bool = False
    allows_half: bool = False

    @property
    def is_generic(self) -> bool:
        """Whether its values have no particular meaning, so that a formula may do anything to them."""
        return bool(self.start)

    @property
    def axes(self) -> int:
        return len(self.index_names[0].split())

    @property
    def files(self) -> tuple[str, ...]:
        shared = ("common", "guards") if self.axes == 1 and not self.is_tiled else ("common",)
        return (*shared, *self.own_files.split())


_POINTS = "particle particle point grain vertex marker node"
_MATRICES = weights("mat33:5 mat22:2 mat44:1.5 mat66:1 mat23:1 mat32:1 mat34:0.5 mat43:0.3 mat36:1 mat63:0.3 mat55:0.3")

PARTICLES = Domain("particles", "particles neighbor_lists", _POINTS)
HASH_GRID = Domain("hash grids", "particles hash_grid", _POINTS)
MESH = Domain("meshes", "particles mesh", "particle point probe sample sensor")
BVH = Domain("bounding volumes", "particles bvh", "particle sphere proxy agent")
RANDOM = Domain("random sampling", "particles random", "particle sample walker photon")
RIGID = Domain("rigid bodies", "rotations rigid", "body body link shape geom object")
JOINTS = Domain("joints", "rotations joints", "joint joint actuator motor axis")
CONTACTS = Domain("contacts", "rotations contacts", "contact contact pair constraint")
ELEMENTS = Domain("finite elements", "elements", "element tet cell patch")
LINES = Domain("1D fields", "fields lines", "cell node sample", allows_half=True)
GRIDS = Domain("2D fields", "fields grids", "cell node site", _TWO_INDICES)
VOXELS = Domain("3D fields", "fields voxels", "voxel cell", ("i j k", "i j k", "x y z", "ix iy iz"))
STATIC = Domain("static code", "fields lines static", "cell node sample")
IMAGES = Domain("images", "images", "pixel texel", ("i j", "row col", "y x", "py px"))
LEARNING = Domain("machine learning", "learning", "sample unit example", allows_half=True)
SPARSE = Domain("sparse matrices", "sparse", "row dof node", elements=weights("float:6 vec3:3 vec2:0.5 vec6:0.5"))
LINALG = Domain("linear algebra", "linalg", "system block problem constraint", elements=_MATRICES)
BOOKKEEPING = Domain("bookkeeping", "bookkeeping", "entry slot shape node segment")
ARRAYS = Domain(
    "arrays", "arrays", "element entry slot dof sample record", elements={}, start="value", allows_half=True
)
TILES = Domain("tiles", "tiles", "block row", ("i", "block", "row", "tile_id", "b"), is_tiled=True)
TILE_ALGEBRA = Domain(
    "tile algebra", "tile_algebra", "block system", ("i", "batch", "block", "world", "env"), is_tiled=True
)
BLOCKS = Domain("thread blocks", "blocks", "row", ("row lane", "i lane", "world tid", "block thread"), is_tiled=True)

DOMAIN_NAMES = tuple(sorted(value.name for value in list(globals().values()) if isinstance(value, Domain)))
