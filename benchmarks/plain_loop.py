"""The peer: unmodified Warp at its default options, a fresh module for each kernel, compiling only.

Takes `cpu`, `ptx` or `cubin`, and a folder of sources. Prints the CPU seconds for all but the first.
"""

import importlib
import sys
import time
from pathlib import Path

import warp as wp


def build(name, target):
    module = importlib.import_module(name)
    if target == "cpu":
        wp.load_module(module, device="cpu")
    else:
        wp.compile_aot_module(module, arch=90, use_ptx=target == "ptx")


if __name__ == "__main__":
    target, folder = sys.argv[1], Path(sys.argv[2])
    sys.path.insert(0, str(folder))
    wp.config.kernel_cache_dir = str(folder / f"cache-{target}")
    wp.config.log_level = wp.LOG_WARNING
    first, *rest = sorted(path.stem for path in folder.glob("*.py"))
    build(first, target)
    start = time.process_time()
    for name in rest:
        build(name, target)
    print(time.process_time() - start)
