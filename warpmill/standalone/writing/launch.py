"""Make a kernel an entry point: on a GPU it finds its own index, and on the CPU it loops over the launch."""

from dataclasses import replace

from warpmill.records.targets import Target
from warpmill.standalone.passes.control import without_idle_exits
from warpmill.standalone.tree.building import binary, call, counting, integer, product_of
from warpmill.standalone.tree.nodes import Block, Constant, Function, Variable, variables_of, walk, writes_of
from warpmill.standalone.tree.rewriting import map_exits
from warpmill.standalone.tree.statements import Assign, Comment, Continue, Evaluate, If, Loop, Return
from warpmill.standalone.tree.types import INT

BLOCK, BLOCK_SIZE, THREAD = (Constant(INT, name=name) for name in ("blockIdx.x", "blockDim.x", "threadIdx.x"))


def entry_point(kernel: Function, thread: tuple[Variable, ...], target: Target) -> Function:
    dims = tuple(Variable(INT, name=f"dim{axis}", is_temporary=True) for axis in range(len(thread)))
    body = _on_a_grid(kernel, thread, dims) if target.for_gpu else _in_loops(kernel, thread, dims)
    return replace(kernel, params=(*kernel.params, *dims), body=body)


def _on_a_grid(kernel: Function, thread: tuple[Variable, ...], dims: tuple[Variable, ...]) -> Block:
    body = kernel.body
    is_taken = any(variable.name == "tid" for variable in variables_of(body))
    name = "block" if kernel.block_size else "thread" if is_taken else "tid"
    flat = thread[0] if len(thread) == 1 else Variable(INT, name=name)
    start = [
        Assign(flat, BLOCK if kernel.block_size else binary("+", binary("*", BLOCK, BLOCK_SIZE), THREAD)),
        If(binary(">=", flat, product_of(dims)), (Return(),)),
    ]
    for axis, index in enumerate(thread if len(thread) > 1 else ()):
        value = binary("/", flat, product_of(dims[axis + 1 :])) if dims[axis + 1 :] else flat
        if index in variables_of(body):
            start.append(Assign(index, binary("%", value, dims[axis]) if axis else value))
    return (*start, Comment(), *body)


def _in_loops(kernel: Function, thread: tuple[Variable, ...], dims: tuple[Variable, ...]) -> Block:
    returns_from_a_loop = any(isinstance(each, Loop) and each.exits for each in walk(kernel.body))
    if returns_from_a_loop or not writes_of(kernel.body).isdisjoint(kernel.params):
        # `continue` would not leave the inner loop, and one index would see what another did to a parameter.
        params = tuple(each for each in (*kernel.params, *thread) if each in variables_of(kernel.body))
        body: Block = (Evaluate(call(Function(f"{kernel.name}_at", params, body=kernel.body), *params)),)
    else:
        body = without_idle_exits(map_exits(kernel.body, lambda _: [Continue()]), Continue)
    for index, length in reversed(list(zip(thread, dims, strict=True))):
        body = (counting(index, integer(0), length, body),)
    return body
