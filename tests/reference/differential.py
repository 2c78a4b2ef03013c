"""Run many calls in Warp and in the reference, on the same values, and report where the two differ.

Warp runs a call only on the values that the reference accepts. It must then agree as closely as the reference's noisy
runs agree with each other, so this also tests that their noise is large enough.
"""

import itertools
import json
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from tests.support.kernels import kernel_source
from tests.support.warps import before
from warpmill.checking.marshal import Marshal
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.protocol import Build, Fault, Generate
from warpmill.records.targets import CPU, NATIVE
from warpmill.reference.builtins.registry import OVERLOADS
from warpmill.reference.case import Case
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import Mode
from warpmill.reference.machine.types import Tensor, UnsupportedError

THREADS = 128
CALLS_PER_KERNEL = 50
NOISY_RUNS = 6
# Warp may be off by this many times the noisy runs' largest deviation, and by as many units in the last place.
SLACK = 10
PURE_MODULES = ["constructors", "decompositions", "formulas", "operators", "pure", "randomness", "rotations", "vectors"]
# The builtins that came after the installed Warp.
LACKING = {name for name, release in {"bit_count": "1.19", "value": "1.20"}.items() if before(release)}
EDGES = {
    "f": (0.0, 1.0, -1.0, 0.5, -2.5, 1.5, np.inf),
    "i": (0, 1, -1, 7, -7, 100, -128),
    "u": (0, 1, 2, 255, 2**31, 2**32 - 1, 9),
    "b": (0, 1, 0, 1, 0, 1, 0),
}


@dataclass(frozen=True)
class Probe:
    """A statement in which {0}, {1} and so on are variables: first the inputs, then those that it assigns."""

    text: str
    inputs: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    # The inputs that it may change.
    changed: tuple[int, ...] = ()

    @property
    def outputs(self):
        return {
            n: type_ for n, type_ in enumerate(self.inputs + self.results) if n in self.changed or n >= len(self.inputs)
        }

    def __str__(self):
        return self.text.format(*map(type_name, self.inputs + self.results))


def claimed_builtins():
    def is_pure(overload):
        return overload.function.__module__.removeprefix("warpmill.reference.builtins.") in PURE_MODULES

    return sorted(name for name, overloads in OVERLOADS.items() if any(map(is_pure, overloads)) and name not in LACKING)


def warp_overloads(names):
    """By name, for each overload, its instances: each a positional Probe and, if Warp's names may be used, another."""
    # The arguments of these are types and constants, which cannot be drawn.
    names = [name for name in names if name not in ("cast", "identity")]
    program = [sys.executable, Path(__file__).with_name("warp_signatures.py")]
    table = json.loads(
        subprocess.run(program, input=json.dumps(names), text=True, stdout=subprocess.PIPE, check=True).stdout
    )
    return {name: [[_probes(name, **one) for one in some] for some in table[name] if some] for name in names}


def _probes(name, params, results, keywords):
    def tensor(kind, dtype, shape):
        return Tensor(kind, np.dtype(dtype), tuple(shape))

    inputs, outputs = tuple(tensor(*type_) for _, type_ in params), tuple(tensor(*type_) for type_ in results)
    changed = tuple(n for n, (param, _) in enumerate(params) if param == "state" or not results)
    targets = ", ".join(f"{{{len(inputs) + n}}}" for n in range(len(outputs))) + " = " * bool(outputs)
    forms = [[f"{{{n}}}" for n in range(len(inputs))]]
    if results and keywords:
        forms.append([f"{{{n}}}" if n in changed else f"{param}={{{n}}}" for n, (param, _) in enumerate(params)])
    return [Probe(f"{targets}wp.{name}({', '.join(form)})", inputs, outputs, changed) for form in forms]


def type_name(type_):
    return f"{type_.kind}{'x'.join(map(str, type_.shape))}_{type_.dtype}"


def _type_definition(type_):
    scalar = f"wp.{type_.dtype}"
    meaning = {
        "scalar": scalar,
        "vec": f"wp.types.vector({type_.shape and type_.shape[0]}, {scalar})",
        "mat": f"wp.types.matrix({type_.shape}, {scalar})",
        "quat": f"wp.types.quaternion({scalar})",
        "transform": f"wp.types.transformation({scalar})",
    }
    return f"{type_name(type_)} = {meaning[type_.kind]}"


@cache
def values(type_, position, seed):
    """Scalars in the first two positions meet in every pair of edge values. Some others are small whole numbers."""
    random, shape = np.random.RandomState([seed, position, *type_name(type_).encode()]), (THREADS, *type_.shape)
    if type_.is_float:
        data = random.uniform(-1, 1, shape) * random.choice([1.0, 3.0], (THREADS,) + (1,) * len(type_.shape))
    else:
        data = random.randint(-27 if type_.dtype.kind == "i" else 0, 28, shape)
        data[-8:] = random.randint(-(2**63), 2**63, data[-8:].shape)
    data = data.astype(type_.dtype)
    data[49:80] = random.randint(0, 3, data[49:80].shape) if not (type_.is_float and type_.shape) else data[49:80]
    if type_.shape:
        data[3:16] = random.randint(-1, 3, data[3:16].shape).astype(type_.dtype)
        data[position % 3] = 0
    else:
        pairs = np.array(list(itertools.product(EDGES[type_.dtype.kind], repeat=2)))
        data[:49] = np.roll(pairs[:, position % 2], 3 * (position // 2)).astype(type_.dtype)
    return data


def _source(params, lines, types):
    return kernel_source(", ".join(params), *lines, before="\n".join(map(_type_definition, sorted(set(types)))))


def expected(probe, seed):
    """Which threads' values the reference accepts, and for each output its numbers and their tolerances."""
    names, types = [f"v{n}" for n in range(len(probe.inputs + probe.results))], probe.inputs + probe.results
    arrays = {f"in{n}": type_ for n, type_ in enumerate(probe.inputs)} | {
        f"out{n}": t for n, t in probe.outputs.items()
    }
    lines = [*(f"v{n} = in{n}[i]" for n in range(len(probe.inputs))), probe.text.format(*names)]
    # The reference refuses to choose between values of two types.
    lines += [f"out{n}[i] = wp.where(i >= 0, v{n}, out{n}[i])" for n in probe.outputs]
    module = Module(_source([f"{name}: wp.array[{type_name(t)}]" for name, t in arrays.items()], lines, types))
    args = {name: values(type_, int(name.lstrip("inout")), seed) for name, type_ in arrays.items()}
    plain = run(module, (THREADS,), {name: data[None] for name, data in args.items()})
    fit = ~np.any([np.zeros(THREADS, bool), *plain.lanes.faults.values()], axis=0)
    repeated = {name: np.broadcast_to(data, (NOISY_RUNS, *data.shape)) for name, data in args.items()}
    noisy = run(module, (THREADS,), repeated, Mode(exact=True, noise=np.random.RandomState(seed)))
    results = {}
    for n, type_ in probe.outputs.items():
        data, tolerance = plain.buffers[f"out{n}"].data[0], 0
        if type_.is_float:
            limits, others = np.finfo(type_.dtype), noisy.buffers[f"out{n}"].data
            deviation = np.nan_to_num(np.abs(others - data), posinf=0.0).max(axis=0)
            tolerance = SLACK * (
                deviation + limits.eps * np.nan_to_num(np.abs(data), posinf=0.0) + limits.smallest_subnormal
            )
        results[n] = data, tolerance
    return fit, results


def with_constant(probe, position, thread, seed=0):
    """With one input spelt out as a constant, which the reference holds once for all threads."""
    type_ = probe.inputs[position]
    numbers = ", ".join(map(repr, values(type_, position, seed)[thread].ravel().tolist()))
    return replace(probe, text=f"{{{position}}} = {type_name(type_)}({numbers}); {probe.text}")


def _packed(probes, fits, seed):
    """One kernel for all, its arguments, and the array and row in which each probe leaves each output."""
    lines, rows, places = [], Counter(), []
    for number, probe in enumerate(probes):
        names = [f"v{number}_{n}" for n in range(len(probe.inputs + probe.results))]
        body = [f"{names[n]} = in_{type_name(type_)}[{n}, i]" for n, type_ in enumerate(probe.inputs)]
        body.append(probe.text.format(*names))
        places.append({})
        for n, type_ in probe.outputs.items():
            places[-1][n] = f"out_{type_name(type_)}", rows[type_]
            body.append(f"out_{type_name(type_)}[{rows[type_]}, i] = {names[n]}")
            rows[type_] += 1
        lines += [f"if fit[{number}, i]:", *(f"    {line}" for line in body)]
    inputs, most = sorted({t for probe in probes for t in probe.inputs}), max(len(probe.inputs) for probe in probes)
    args = {f"in_{type_name(t)}": np.array([values(t, n, seed) for n in range(most + 1)]) for t in inputs}
    args |= {f"out_{type_name(t)}": np.zeros((count, THREADS, *t.shape), t.dtype) for t, count in rows.items()}
    params = ["fit: wp.array2d[bool]", *(f"{name}: wp.array2d[{name.partition('_')[2]}]" for name in args)]
    source = _source(params, lines, [*inputs, *rows]).replace("@wp.kernel", "@wp.kernel(enable_backward=False)")
    return source, {"fit": np.array(fits), **args}, places


@dataclass
class Comparison:
    probe: Probe
    # On how many values the two were compared.
    compared: int = 0
    declined: str = ""
    difference: str = ""


def _difference(probe, fit, ours, tolerance, warp, seed):
    agree = (ours == warp) | (np.abs(ours.astype(float) - warp) <= tolerance) & (warp.dtype.kind == "f")
    wrong = np.flatnonzero(fit & ~agree.reshape(THREADS, -1).all(axis=1))
    if not len(wrong):
        return ""
    given = [values(type_, n, seed)[wrong[0]].tolist() for n, type_ in enumerate(probe.inputs)]
    return f"{len(wrong)} times, as on {given}: Warp {warp[wrong[0]].tolist()}, reference {ours[wrong[0]].tolist()}"


def compare(compiler, probes, seed=0, launched=None):
    """`launched` runs a kernel in another way than by Warp."""
    comparisons, answered = [Comparison(probe) for probe in probes], []
    with np.errstate(all="ignore"):
        for comparison in comparisons:
            try:
                answered.append((comparison, *expected(comparison.probe, seed)))
            except UnsupportedError as error:
                comparison.declined = str(error)
        for start in range(0, len(answered), CALLS_PER_KERNEL):
            some = answered[start : start + CALLS_PER_KERNEL]
            source, args, places = _packed(
                [comparison.probe for comparison, _, _ in some], [fit for _, fit, _ in some], seed
            )
            arrays = (launched or _launched)(compiler, source, args)
            for (comparison, fit, results), place in zip(some, places, strict=True):
                comparison.compared = int(fit.sum())
                for n, (array, row) in place.items():
                    comparison.difference += _difference(comparison.probe, fit, *results[n], arrays[array][row], seed)
    return comparisons


def _launched(compiler, source, args):
    marshal = Marshal(Module(source), Case(dim=(THREADS,), args=args, expected={}, rtol=0))
    (made,) = answer_each(compiler, Generate(target=CPU), [source])
    assert not isinstance(made, Fault), made
    (results,) = answer_each(compiler, Build(backend=NATIVE), [(made, [marshal.launch(False)])])
    assert not isinstance(results, Fault), results
    return marshal.arrays(results[0])
