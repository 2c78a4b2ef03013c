"""Load every builtin. Importing a module of this package adds its overloads to the registry."""

import importlib
import pkgutil

from warpmill.reference import builtins
from warpmill.reference.builtins.registry import OVERLOADS, Call, find_overload, no_overload

__all__ = ["OVERLOADS", "Call", "find_overload", "no_overload"]

for _module in pkgutil.walk_packages(builtins.__path__, f"{builtins.__name__}."):
    importlib.import_module(_module.name)
