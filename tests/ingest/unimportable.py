"""A package that needs `absent`, with a module for each way in which real code arrives at a constant."""

from textwrap import dedent

from warpmill.ingest.collect import collect
from warpmill.ingest.files import source_files
from warpmill.system.settings import Settings

KERNEL = """
@wp.kernel
def probe(x: wp.array[float]):
    x[wp.tid()] = float({})
"""
# What stands in for the missing package where the same files are to be imported.
ABSENT = """
EPS, Tensor = 0.5, object
class Base: pass
class no_grad:
    __enter__ = __exit__ = lambda *_: None
def available(): return True
def use(*things): return things[0]
"""
SUPPORT = {
    "__init__": "import absent\nfrom .numbers import SEVEN as EXPORTED\nfrom . import patches, overloads",
    "numbers": """
        import absent
        __all__ = ["SEVEN", "EPS"]
        SEVEN, HIDDEN = 7, 1
        EPS = absent.EPS
        PATCHED = 1
        LIST = [1]
        """,
    "patches": "from . import numbers\nfrom .numbers import LIST\nnumbers.PATCHED = 7\nLIST.insert(0, 7)",
    "overloads": "import warp as wp\nfrom .generic import probe\nwp.overload(probe, [wp.array[wp.float64]])",
    "generic": "import warp as wp\n@wp.kernel\ndef probe(x: wp.array[wp.Float]):\n    x[0] = x[1]",
    "spaced/inner": "from ..numbers import SEVEN",
    "ping": "A = 3\nfrom .pong import B\nC = A + B",
    "pong": "from .ping import A\nB = A + 1",
    "helpers": "import absent\nimport warp as wp\n@wp.func\ndef twice(a: float):\n    return a * 2.0",
    "lazy/__init__": """
        import importlib
        def __getattr__(name):
            return getattr(importlib.import_module("package.numbers"), name)
        """,
    "choosy": """
        N, LATE = 7, {"numbers"}
        def __getattr__(name):
            if name not in LATE:
                raise AttributeError(name)
            return __import__("package.numbers")
        """,
    "listed": "N = 7\n__all__ = [name for name in dir() if name.isupper()]",
    "broken": "def (:",
}
# Each gives the expression that the kernel uses, and the code before it. All come to 7.
SEVENS = {
    "absolute": ("N", "from package.numbers import SEVEN as N"),
    "reexported": ("EXPORTED", "from package import EXPORTED"),
    "star": ("HIDDEN", "HIDDEN = 7\nfrom .numbers import *"),
    "star_by_dir": ("N", "N = 1\nfrom .listed import *"),
    "module_alias": ("m.SEVEN", "import package.numbers as m"),
    "dotted": ("package.spaced.inner.SEVEN", "import package.spaced.inner"),
    "cycle": ("C", "from .ping import C"),
    "lazy_export": ("SEVEN", "from .lazy import SEVEN"),
    "beside_lazy_exports": ("choosy.N", "from . import choosy"),
    "foreign_star": ("N", "from math import *\nN = floor(pi) + 4"),
    "computed": ("N", "import numpy as np\nN = int(np.sum(np.arange(3))) + 4"),
    "enumerated": ("N", "import enum\nKind = enum.IntEnum('Kind', list('abcdefg'))\nN = Kind.g.value"),
    "data_class": (
        "N",
        """
        from dataclasses import dataclass
        from typing import ClassVar
        @dataclass
        class Config:
            shared: "ClassVar[int]" = 2
            n: int = 1
            like: absent.Tensor = None
            def to(self, x: absent.Tensor): return ran()
        CONFIG = Config(7)
        absent.use(CONFIG.n)
        N = CONFIG.n
        """,
    ),
    "rebound": ("N", "N = ran()\nN = 3\nM = N\nN = ran()\nN = M\nN += 4"),
    "stored": ("N", "T = {'n': 1}\nalias = T\nalias['n'] = 7\nabsent.use(len(T), T['n'], ran())\nN = T['n']"),
    "filled": ("wp.static(T[0])", "T = []\ndef fill(t): t.append(7)\nfill(T)"),
    "set_by_function": ("N", "N = 1\ndef setup():\n    global N\n    N = 7\ndef main(): setup()\nmain()"),
    "never_set": ("N", "N = 7\ndef setup():\n    global N\n    N = ran()\nif __name__ == '__main__': setup()"),
    "hooked": (
        "N",
        """
        N, HOOKS = 1, []
        def hook(function): HOOKS.append(function)
        @hook
        def setup():
            global N
            N += 6
        for each in HOOKS: each()
        """,
    ),
    "by_globals": ("N", "N = 1\nglobals().update(N=7)"),
    "patched": ("numbers.PATCHED", "from . import numbers"),
    "patched_list": ("N", "from .numbers import LIST\nN = LIST[0]"),
    "environment": ("N", "import os\nos.environ['PROBE'] = '7'\nN = int(os.getenv('PROBE', 1))"),
    "seeded": ("N", "import random\nrandom.seed(4)\nrandom.random()\nN = random.randrange(9) + 6"),
    "decided": ("N", "import sys\nif sys.maxsize < 0:\n    N = ran()\nelse:\n    N = 7"),
    "type_checking": ("N", "import typing\nN = 7\nif typing.TYPE_CHECKING:\n    from absent import N"),
    "caught": ("N", "import os\ntry:\n    N = int(os.environ['NOT_SET'])\nexcept KeyError:\n    N = 7"),
    "older_warp": ("N", "try:\n    from warp import nothing as N\nexcept ImportError:\n    N = 7"),
    "optional": ("N", "try:\n    import absent, warp as wp\n    N = 7\nexcept ImportError:\n    absent = wp = None"),
    "from_file": ("N", "with open(__file__) as text:\n    N = len(text.read(7))"),
    "in_class": ("Solver.N", "class Solver:\n    N = 7\n    @wp.func\n    def unused(a: float): return a"),
    "overload_after_gradient": (
        "outer(1.0)",
        """
        @wp.func
        def seven(a: float): return a * 7.0
        @wp.func_grad(seven)
        def slope(a: float, adj: float): pass
        @wp.func
        def seven(a: int): return a
        @wp.func
        def outer(a: float): return seven(a)
        @wp.func_grad(outer)
        def outer_slope(a: float, adj: float): pass
        """,
    ),
    "copied": ("N", "T = [7]\nif absent.EPS < 0:\n    import torch\n    torch.tensor(T)\nN = T[0]"),
    "side_by_side": ("N", "N, M = 7, absent.EPS"),
    "plain_class": ("Config.N", "class Config:\n    N = 7\n    eps = absent.EPS"),
    "warp_by_call": ("7", "import importlib\nwp = importlib.import_module('warp')"),
    "static_call": ("wp.static(seven())", "from .numbers import SEVEN\ndef seven() -> absent.Tensor: return SEVEN"),
}
# These have no value that is sure, and each names what the message must.
REFUSED = {
    "from_missing": ("EPS", "from .numbers import EPS", "package/numbers.py:4): absent is not installed"),
    "fallback": ("N", "try:\n    import absent\n    N = 1\nexcept ImportError:\n    N = 2", "absent"),
    "default": ("N", "N = 1\ntry:\n    import absent\n    N = 2\nexcept ImportError:\n    pass", "absent"),
    "suppressed": ("N", "from contextlib import suppress\nN = 1\nwith suppress(Exception):\n    N = absent.EPS", ""),
    "own_fallback": ("N", "try:\n    from .numbers import SEVEN as N\nexcept ImportError:\n    N = 2", "absent"),
    "swallowed": ("N", "def pick():\n    try: return absent.EPS\n    except: return 1\nN = pick()", "absent"),
    "searched": ("N", "import importlib.util\nN = 1 if importlib.util.find_spec('absent') else 2", "absent"),
    "undecided": ("N", "N = 1\nif absent.available():\n    N = 2", "cannot be decided"),
    "spoiled": ("N", "T = [1]\nT[0] = absent.EPS\nN = T[0]", "absent"),
    "handed_over": ("N", "T = [1]\nabsent.use(T)\nN = T[0]", "absent"),
    "set_from_missing": ("N", "N = 1\ndef setup():\n    global N\n    N = absent.EPS\nsetup()", "absent"),
    "class_list": ("N", "class C:\n    T = [1]\n    T.insert(0, absent.EPS)\nN = C.T[0]", "absent"),
    "class_patched": ("C.N", "class C:\n    N = 1\n    eps = absent.EPS\nC.N = 2", "absent"),
    "missing_star": ("EPS", "EPS = 1\nfrom absent import *", "absent"),
    "like_a_builtin": ("sin(1.0)", "from absent import use as sin", "sin could not"),
    "missing_base": ("Solver.N", "class Solver(absent.Base):\n    N = 7", "absent"),
    "configured": ("1", "wp.config.enable_backward = absent.available()", "warp.config"),
    "with_options": ("1", "wp.set_module_options({'max_unroll': absent.use(2)})", "the options of"),
    "exits": ("N", "import sys\nN = 1 if __name__ == '' else sys.exit(3)", "SystemExit"),
    "unreadable": ("N", "from .broken import N", "cannot be read"),
    "lost_gradient": (
        "f(1.0)",
        """
        @wp.func
        def f(a: float): return a
        @wp.func_grad(f)
        def slope(a: float, adj: float): wp.adjoint[a] += adj * absent.EPS
        """,
        "absent could not",
    ),
}
# Kernels wherever they may stand. Each but `needs_absent` and `unmade` can be lifted.
DECLARATIONS = """
from __future__ import annotations
import absent
import warp as wp
from typing import Any
from . import helpers
from .helpers import twice

wp.config.enable_vector_component_overwrites = True
wp.set_module_options({"max_unroll": 2})
Row = wp.array[float]

@wp.struct
class Pair:
    first: float
    def like(self, other: absent.Tensor): pass

@wp.func
def twice(a: wp.vec2):
    return a * 3.0

@wp.func
def add(a: Pair, b: Pair):
    return a.first + b.first

@wp.kernel
def overloaded(x: Row, pair: Pair):
    assert helpers.twice(x[0]) > 0.0, "positive"
    v = wp.vec2(x[0])
    v[0] = v[0] * x[1]
    for i in range(3):
        x[i] = twice(v)[0] + helpers.twice(x[i]) + (pair + pair)

@wp.func_grad(helpers.twice)
def slope(a: float, adj: float):
    wp.adjoint[a] += 5.0 * adj

@wp.kernel
def needs_absent(x: Row):
    x[0] = absent.EPS

@wp.kernel
def generic(x: wp.array[Any]):
    x[0] = x[1]

@wp.overload
def generic(x: wp.array[int]): ...

def declare(kernel, kind):
    return wp.overload(kernel, [wp.array[kind]])

TABLE = {kind: declare(generic, kind) for kind in (wp.float64, wp.vec3)}

def make(amount: absent.Tensor):
    @wp.kernel
    def made(x: Row):
        x[0] = amount
    return made

def make_other(amount):
    @wp.kernel
    def unmade(x: Row):
        x[0] = amount
    return unmade

ONE, TWO = make(1.0), make(2.0)
OTHER = make_other(absent.EPS)
MODEL = ran()
wp.launch(ONE, 1, [wp.zeros(1, device="cpu")], device="cpu") if not MODEL else None

if absent.available():
    @wp.kernel
    def conditional(x: Row):
        x[0] = 1.0
else:
    conditional = None

try:
    import absent
    @wp.kernel
    def tried(x: Row):
        x[0] = 1.0
except ImportError:
    pass

with absent.no_grad():
    @wp.kernel
    def within(x: Row):
        x[0] = 1.0

class Solver(absent.Base):
    table = ran()
    BOUNDS = 64

    @wp.func
    def half(a: float):
        return a * 0.5

    @staticmethod
    @wp.kernel(launch_bounds=BOUNDS)
    def member(x: Row):
        x[0] = Solver.half(x[1])
"""


def collect_from(*paths):
    files = [file for path in paths for file in source_files(str(path))]
    return collect(files, Settings(), None, 1, lambda *_: None)


def write_package(folder):
    """`ran()` leaves the file `ran` in the folder."""
    head = f"import absent\nimport warp as wp\ndef ran(): return open({str(folder / 'ran')!r}, 'w')\n"
    cases = {name: f"{head}{dedent(case[1])}\n{KERNEL.format(case[0])}" for name, case in (SEVENS | REFUSED).items()}
    declarations = DECLARATIONS.replace("import absent\n", head, 1)
    files = {name: dedent(text).lstrip() for name, text in SUPPORT.items()} | cases | {"declarations": declarations}
    for name, text in files.items():
        path = folder / "package" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return folder / "package"
