"""Compiling a translation unit with the compilers that Warp bundles."""

from dataclasses import dataclass
from pathlib import Path

from warpmill.worker.compiler import warp_private
from warpmill.worker.compiler.warp_private import Links
from warpmill.worker.protocol import Backend

_CHEAP_FLAGS = "-fpch-instantiate-templates -disable-llvm-passes -disable-llvm-verifier -discard-value-names -w"
_WARP_FLAGS, _WARP_CPU_LEVEL = "-march=native -w", 2
# A debug build would add assertions, and so compile other code than a release build does.
_WITHOUT_ASSERTIONS = "#undef _DEBUG\n#define NDEBUG\n"


@dataclass(frozen=True)
class Toolchain:
    folder: Path
    # Holds Clang's precompiled header, which takes seconds to make and outlives this process.
    header_dir: Path
    optimize: bool

    def compile(self, code: str, backend: Backend, arch: int, links: Links = ((), ())) -> Path:
        """Diagnostics go to stderr, which the parent reads."""
        if backend in ("cpu", "host"):
            source, binary = self._write(code, "cpp"), self.folder / "module.o"
            flags, level = (_WARP_FLAGS, _WARP_CPU_LEVEL) if self.optimize else (_CHEAP_FLAGS, 0)
            if code.startswith("#define WP_NO_BFLOAT16"):
                # The header is precompiled without that rare type, whose overloads slow every call's resolution.
                flags += " -DWP_NO_BFLOAT16"
                flags += f" -include-pch {self._header(flags, level)}"
            warp_private.compile_cpp(source, binary, flags, level, None)
        else:
            # Code for a GPU is built as users build it. PTX is only made to show that it can be.
            optimize = self.optimize or backend == "gpu" or any(links)
            source = self._write(code if optimize else _WITHOUT_ASSERTIONS + code, "cu")
            binary = self.folder / ("module.ptx" if backend == "ptx" else "module.cubin")
            warp_private.compile_cuda(source, binary, arch, optimize, links)
        return binary

    def _header(self, flags: str, level: int) -> Path:
        """Named by hand afterwards, since Warp would delete its header and compile again after every error."""
        if not any(self.header_dir.glob("*.pch")):
            warp_private.compile_cpp(
                self._write("", "empty.cpp"), self.folder / "empty.o", flags, level, self.header_dir
            )
        for header in self.header_dir.glob("*.pch"):
            return header
        raise OSError(f"the precompiled header could not be written to {self.header_dir}")

    def _write(self, code: str, suffix: str) -> Path:
        path = self.folder / f"module.{suffix}"
        path.write_text(code, encoding="utf-8")
        return path
