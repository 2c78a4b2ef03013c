"""Every use of Warp's internals. An upgrade of Warp starts here."""

import ctypes
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import warp as wp
from warp._src import build, codegen, context, jet, types

from warpmill.compiler.protocol import Grid, Links
from warpmill.targets import Target

HEADER_FOLDER = Path(wp.__file__).with_name("native")
_handles = itertools.count()
_FIRST_ARCH_WITH_CLUSTERS = 90


class NativeSnippetError(BaseException):
    """No Exception, which Warp would wrap in its own."""


def remember_lookups() -> None:
    """Cache two pure searches that take a third of Warp's code generation. Tests hold the IR to unmodified Warp's."""
    resolve, spell = codegen.Adjoint.resolve_func, codegen.Var.type_to_ctype
    overloads: dict[tuple[Any, ...], Any] = {}
    spellings: dict[type, str] = {}

    def plain(type_: Any) -> Any:
        """A key for the types of numbers, vectors and arrays of them; None for any other."""
        if types.is_reference(type_):
            return plain(type_.value_type)
        if isinstance(type_, type):
            return type_ if type_ in types.scalar_and_bool_types else _vector_key(type_)
        cell = plain(type_.dtype) if array_kind(type_) == "array" else None
        return cell and (type(type_), type_.ndim, cell)

    def resolve_func(adjoint: Any, function: Any, args: Any, keywords: Any, outputs: Any) -> Any:
        key = (function, len(getattr(function, "overloads", ())), outputs, *map(plain, args))
        if keywords or not function.is_builtin() or None in key[3:]:
            return resolve(adjoint, function, args, keywords, outputs)
        if key not in overloads:
            overloads[key] = resolve(adjoint, function, args, keywords, outputs)
        return overloads[key]

    def type_to_ctype(type_: Any, value_type: bool = False) -> Any:
        if not isinstance(type_, type):
            return spell(type_, value_type)
        if type_ not in spellings:
            spellings[type_] = spell(type_, value_type)
        return spellings[type_]

    codegen.Adjoint.resolve_func, codegen.Var.type_to_ctype = resolve_func, staticmethod(type_to_ctype)


def _vector_key(type_: Any) -> Any:
    generic = getattr(type_, "_wp_generic_type_str_", None)
    return generic and (generic, type_._shape_, type_._wp_scalar_type_)


@contextmanager
def _without_native_compilers(links: list[Links]) -> Iterator[None]:
    def skip(*_: object, ltoirs: Sequence[bytes] = (), fatbins: Sequence[bytes] = (), **__: object) -> None:
        links.append((tuple(ltoirs), tuple(fatbins)))

    originals = build.build_cpu, build.build_cuda
    build.build_cpu = build.build_cuda = skip
    try:
        yield
    finally:
        build.build_cpu, build.build_cuda = originals


@contextmanager
def without_native_snippets() -> Iterator[None]:
    def refuse(*_: object, **__: object) -> None:
        raise NativeSnippetError

    original, codegen.codegen_snippet = codegen.codegen_snippet, refuse
    try:
        yield
    finally:
        codegen.codegen_snippet = original


def block_dim_of(kernel: Any, target: Target) -> int:
    """Code for tiles depends on the size of a block, and no launch may have a larger one than the kernel's bounds."""
    bounds = kernel.options.get("launch_bounds") or target.block_dim
    return min(target.block_dim, bounds if isinstance(bounds, int) else bounds[0])


def generate_into_cache(kernel: Any, target: Target, arch: int) -> tuple[Path, Links]:
    """Have Warp build the kernel's module as usual, up to the native compiler. Gives the module's cache folder."""
    module, block_dim = kernel.module, block_dim_of(kernel, target)
    module.get_module_hash(block_dim)
    options, links = module.resolved_options[block_dim], list[Links]()
    with _without_native_compilers(links):
        if target.for_gpu:
            module._compile(output_arch=arch, use_ptx=True, options=options)
        else:
            module._compile(wp.get_device("cpu"), options=options)
    return Path(wp.config.kernel_cache_dir, module.get_module_identifier(block_dim)), links[0]


@contextmanager
def forgetting_modules() -> Iterator[None]:
    """Warp keeps every module for good, and a library's module keeps each one that used it."""
    known = set(context.user_modules)
    try:
        yield
    finally:
        for name in set(context.user_modules) - known:
            module = context.user_modules.pop(name)
            for used in module.references:
                used.dependents.discard(module)


@contextmanager
def apart_from_earlier_modules() -> Iterator[None]:
    """A module that is loaded again would keep the options of the first time, and its kernels would count twice."""
    earlier = dict(context.user_modules)
    context.user_modules.clear()
    try:
        yield
    finally:
        imported = {name: module for name, module in context.user_modules.items() if name in sys.modules}
        context.user_modules.clear()
        context.user_modules.update(imported | earlier)


def live_kernels() -> list[Any]:
    """Every kernel that still exists, those that a factory made or a later one of the same name hid included."""
    return [kernel for module in list(context.user_modules.values()) for kernel in module._get_live_kernels()]


def generate_alone(kernel: Any, block_dim: int) -> tuple[str, set[Any]]:
    """The C++ that a live kernel gives without the rest of its module, and the Python functions of its helpers."""
    options = kernel.module.resolve_options(wp.config, block_dim=block_dim) | {"output_arch": None}
    builder = context.ModuleBuilder(kernel.module, options, context.ModuleHasher([kernel], options), target="cpu")
    return builder.codegen("cpu"), {function.func for function in builder.functions}


# Is told of a kernel, the shape of its launch, its device and stream, and how to get its arguments as C values.
LaunchWatcher = Callable[[Any, tuple[int, ...], Any, Any, Callable[[], Sequence[Any]]], None]


def watch_launches(watcher: LaunchWatcher) -> None:
    """Call it before each forward launch, once the kernel's module is loaded.

    From a check that `wp.launch` makes on its way. A wrapper would show in the program's warnings and tracebacks.
    """
    validate, replay = context._validate_kernel_tid_extents, context.Launch.launch

    def validated(kernel: Any, dim: tuple[int, ...], *more: Any) -> None:
        validate(kernel, dim, *more)
        caller = sys._getframe(1)
        given = caller.f_locals if caller.f_code.co_name == "launch" else None
        if given and not (given["adjoint"] or given["record_cmd"]):
            device, rank, values = (
                given["device"],
                kernel.adj.kernel_dim,
                zip(kernel.adj.args, given["fwd_args"], strict=True),
            )

            def packed() -> list[Any]:
                return [context.pack_arg(kernel, arg.type, arg.label, value, device) for arg, value in values]

            watcher(kernel, (*dim, *(1,) * rank)[:rank], device, given["stream"], packed)

    def replayed(command: Any, stream: Any = None) -> None:
        if command.bounds.size and not command.adjoint:
            watcher(command.kernel, tuple(command.bounds.shape), command.device, stream, lambda: command.params[1:])
        replay(command, stream)

    context._validate_kernel_tid_extents, context.Launch.launch = validated, replayed


def array_header(data: bytes) -> Any:
    return types.array_t.from_buffer_copy(data)


def is_struct(value: object) -> bool:
    return isinstance(value, codegen.Struct)


def is_generic(type_: object) -> bool:
    return bool(types.type_is_generic(type_))


def jet_spaces() -> dict[tuple[bool, int, Any, tuple[str, ...]], Any]:
    """Those made so far, by whether they are of second order, width, scalar type and kinds of slots."""
    return dict(jet._CACHE_LAYOUT)


def array_kind(value: object) -> str | None:
    """The name in `warp` of the kind of array that an annotation stands for."""
    kinds = ("array", "indexedarray", "fabricarray", "indexedfabricarray")
    return next((kind for kind in kinds if types.matches_array_class(value, getattr(wp, kind))), None)


@cache
def header_names() -> frozenset[str]:
    return frozenset(path.name for path in HEADER_FOLDER.glob("*.h"))


def module_header(target: Target, block_dim: int) -> str:
    header = codegen.cuda_module_header if target.for_gpu else codegen.cpu_module_header
    # NVRTC precompiles all that precedes the first declaration, and can reuse it only while that stays the same.
    return str(header.format(block_dim=block_dim) + codegen.codegen_cast_macros) + "\nnamespace warpmill {}\n"


def compile_cpp(source: Path, output: Path, flags: str, level: int, block_dim: int, header_dir: Path | None) -> None:
    """With `header_dir`, Warp precompiles its header there, after any that the flags include."""
    build.build_cpu(
        str(output),
        str(source),
        extra_flags=flags,
        optimization_level=level,
        use_precompiled_headers=header_dir is not None,
        pch_dir=header_dir and str(header_dir),
        block_dim=block_dim,
        enable_tiles_in_stack_memory=context.machine_architecture() == "aarch64",
    )


def compile_cuda(source: Path, output: Path, arch: int, level: int | None, links: Links, precompile: bool) -> None:
    """The output's suffix chooses between PTX and CUBIN. No level means a debug build, the only unoptimized kind."""
    build.build_cuda(
        str(source),
        arch,
        str(output),
        pch_dir=context.runtime.get_nvrtc_pch_dir(),
        config="debug" if level is None else "release",
        optimization_level=3 if level is None else level,
        ltoirs=links[0],
        fatbins=links[1],
        use_precompiled_headers=precompile,
    )


@contextmanager
def loaded_on_host(binary: Path) -> Iterator[Callable[[str], Any]]:
    """Gives a way to look up functions that take a list of pointers."""
    llvm, handle = context.runtime.llvm, f"warpmill_{next(_handles)}".encode()
    if llvm.wp_load_obj(bytes(binary), handle, wp.config.legacy_cpu_linker):
        raise RuntimeError("the compiled code could not be loaded")

    def lookup(name: str) -> Any:
        address = llvm.wp_lookup(handle, name.encode())
        if not address:
            raise RuntimeError("the compiled code could not be linked")
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)

    try:
        yield lookup
    finally:
        llvm.wp_unload_obj(handle)


@contextmanager
def loaded_on_gpu(binary: Path, device: Any) -> Iterator[Callable[[str, Any, Grid, int], None]]:
    """Gives a way to launch a kernel by name and wait for it."""
    core, module = context.runtime.core, build.load_cuda(str(binary), device)
    if module is None:
        raise RuntimeError(f"the module could not be loaded: {context.runtime.get_error_string()}")

    def launch(name: str, params: Any, grid: Grid, shared_bytes: int) -> None:
        kernel = core.wp_cuda_get_kernel(device.context, module, name.encode())
        core.wp_cuda_configure_kernel_shared_memory(kernel, shared_bytes)
        if grid.cluster_dim > 1 and device.arch >= _FIRST_ARCH_WITH_CLUSTERS:
            core.wp_cuda_set_kernel_cluster_attrs(kernel, grid.cluster_dim, 1, 1)
        shape = (grid.blocks * grid.block_dim, 0, grid.block_dim, int(grid.has_stride), grid.cluster_dim, shared_bytes)
        refused = core.wp_cuda_launch_kernel(device.context, kernel, *shape, params, device.stream.cuda_stream, None)
        if refused or core.wp_cuda_context_check(device.context):
            raise RuntimeError(context.runtime.get_error_string())

    try:
        yield launch
    finally:
        core.wp_cuda_unload_module(device.context, module)
