"""Compiling a translation unit with the compilers that Warp bundles."""

from dataclasses import dataclass
from pathlib import Path

from warpmill.compiler.child import warp_private
from warpmill.compiler.protocol import Build, Links
from warpmill.targets import Compiler

_CHEAP_FLAGS = "-fpch-instantiate-templates -disable-llvm-passes -disable-llvm-verifier -discard-value-names -w"
_WARP_FLAGS, _WARP_CPU_LEVEL = "-march=native -w", 2
# A debug build would add assertions, and so compile other code than a release build does.
_WITHOUT_ASSERTIONS = "#undef _DEBUG\n#define NDEBUG\n"


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    folder: Path
    # Holds Clang's precompiled headers, which take seconds to make and outlive this process.
    header_dir: Path

    def compile(self, code: str, build: Build, links: Links = ((), ())) -> Path:
        """Diagnostics go to stderr, which the parent reads."""
        binary = self.folder / f"module{build.backend.suffix}"
        match build.backend.compiler:
            case Compiler.CLANG:
                self._clang(code, binary, build.optimize)
            case Compiler.NVRTC:
                # Code for a GPU is built as users build it. PTX is only made to show that it can be.
                optimize = build.optimize or build.backend.on_gpu or any(links)
                source = self._write(code if optimize else _WITHOUT_ASSERTIONS + code, "cu")
                warp_private.compile_cuda(source, binary, build.arch, optimize, links)
        return binary

    def _clang(self, code: str, binary: Path, optimize: bool) -> None:
        flags, level = (_WARP_FLAGS, _WARP_CPU_LEVEL) if optimize else (_CHEAP_FLAGS, 0)
        if code.startswith("#define WP_NO_BFLOAT16"):
            # The header is precompiled without that rare type, whose overloads slow every call's resolution.
            flags += " -DWP_NO_BFLOAT16"
            flags += f" -include-pch {self._header(self.header_dir / ('optimized' if optimize else ''), flags, level)}"
        warp_private.compile_cpp(self._write(code, "cpp"), binary, flags, level, None)

    def _header(self, folder: Path, flags: str, level: int) -> Path:
        """Named by hand afterwards, since Warp would delete its header and compile again after every error."""
        if not any(folder.glob("*.pch")):
            folder.mkdir(exist_ok=True)
            warp_private.compile_cpp(self._write("", "empty.cpp"), self.folder / "empty.o", flags, level, folder)
        for header in folder.glob("*.pch"):
            return header
        raise OSError(f"the precompiled header could not be written to {folder}")

    def _write(self, code: str, suffix: str) -> Path:
        path = self.folder / f"module.{suffix}"
        path.write_text(code, encoding="utf-8")
        return path
