"""Scoring the tasks `standalone` and `gradient`."""

from dataclasses import replace

from tests.cases.standalone_texts import PULL_CODE, STRUCT, STRUCT_CODE, TILED_CODE, TOTAL_CODE
from tests.support.commands import read_rows
from tests.support.standalone import spelled
from warpmill import prompts
from warpmill.checking.launches.packing import pack
from warpmill.checking.oracle import oracle_for
from warpmill.scoring.questions import Question
from warpmill.scoring.replies.code import extract_code
from warpmill.scoring.replies.repeats import joined
from warpmill.scoring.trials import trials_for, with_other_gradients_unchanged

PLAIN = """Here is the kernel, with plain floats:

```cuda
#include <cuda_runtime.h>
#include <cmath>
#include <cstdint>

static const float HALF = 0.5f;

__device__ __forceinline__ float square(float a) { return a * a; }

__global__ void pull(int dim0, size_t dim1, const float* __restrict__ x, int64_t x_shape1, int x_shape0,
                     const float3 centre /* by value */, const float new_, float energy[], int energy_shape1) {
    for (int n = blockIdx.x * blockDim.x + threadIdx.x; n < dim0 * dim1; n += gridDim.x * blockDim.x) {
        const float* p = x + 3 * (n / dim1 * x_shape1 + n % dim1);
        float sum = square(p[0] - centre.x) + square(p[1] - centre.y) + square(p[2] - centre.z);
        energy[n / dim1 * energy_shape1 + n % dim1] = HALF * new_ * std::min(sum, INFINITY);
    }
}
```

Launch it like this:

```cuda
int main() { pull<<<1, 256>>>(); }
```
"""
REDUCTION = """extern "C" {
__global__ void probe(const float* x, float* total, int dim0) {
    __shared__ float partial[256];
    int tid = blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = tid < dim0 ? x[tid] : 0.0f;
    for (int step = blockDim.x / 2; step; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    }
#ifdef __CUDA_ARCH__
    if (threadIdx.x == 0) atomicAdd(total, partial[0]);
#endif
}
}
"""
OWN_TYPES = """struct vec3 { float v[3]; };
const float HALF = std::sqrt(0.25f);
void pull(const vec3* x, int x_shape1, const vec3& centre, float new_, float* energy, int energy_shape1, int dim0,
          int dim1) {
    for (int w = 0; w < dim0; ++w)
        for (int i = 0; i < dim1; ++i) {
            float sum = 0;
            for (int k = 0; k < 3; ++k) sum += pow(x[w * x_shape1 + i].v[k] - centre.v[k], 2);
            energy[w * energy_shape1 + i] = HALF * new_ * sum;
        }
}
"""
OWN_DOT = "DEVICE float dot(const vec3& p, const vec3& q) { return p.x * q.x + p.y * q.y + p.z * q.z; }\n"
SERIAL = "if (blockIdx.x + threadIdx.x == 0) for (int tid = 0; tid < dim0; ++tid)"
FORWARD, BACKWARD = PULL_CODE.forward, PULL_CODE.backward
# The kernel, the target, the task, the completion, its verdict, and words of its reason.
ANSWERS = {
    "plain pointers, among prose": ("pull", "cuda", "standalone", PLAIN, "passed", ""),
    "a reduction in shared memory": ("total", "cuda", "standalone", REDUCTION, "passed", ""),
    "its own types": ("pull", "cpu", "standalone", OWN_TYPES, "passed", ""),
    "the prelude again": ("pull", "cuda", "standalone", PULL_CODE.prelude + FORWARD, "passed", ""),
    "its own version of a helper": ("pull", "cuda", "standalone", OWN_DOT + FORWARD, "passed", ""),
    "a wrong version": ("pull", "cpu", "standalone", OWN_DOT.replace("+", "-") + FORWARD, "wrong", "energy["),
    "all that was given again": ("pull", "cuda", "gradient", f"```cpp\n{PULL_CODE.text}```", "passed", ""),
    "no launch bounds": (
        "tiled",
        "cuda",
        "standalone",
        TILED_CODE.forward.replace("__launch_bounds__(THREADS)", ""),
        "passed",
        "",
    ),
    "no atomic": (
        "total",
        "cuda",
        "standalone",
        TOTAL_CODE.forward.replace("ADD(total[0], x[tid])", "total[0] += x[tid]"),
        "wrong",
        "race on total",
    ),
    "one thread": (
        "total",
        "cuda",
        "standalone",
        TOTAL_CODE.forward.replace("EACH(dim0)", SERIAL),
        "wrong",
        "not parallel",
    ),
    "no guard": ("total", "cuda", "standalone", REDUCTION.replace("tid < dim0", "1"), "wrong", "total[0]"),
    "an absent array": (
        "struct",
        "cpu",
        "standalone",
        STRUCT_CODE.forward.replace(": 0.0f", ": 1.0f"),
        "wrong",
        "on inputs where `extra` is None",
    ),
    "not cleared": ("pull", "cpu", "gradient", BACKWARD.replace("] = 0", "] += 0"), "wrong", "already hold values"),
    "an unknown name": ("pull", "cuda", "standalone", FORWARD.replace("dim0", "n"), "compile_error", "parameter `n`"),
    "a wrong type": (
        "pull",
        "cuda",
        "standalone",
        FORWARD.replace("float* energy", "double* energy"),
        "compile_error",
        "the parameter `energy` cannot be `double*`: it is a pointer to float32",
    ),
    "a pointer for a value": (
        "pull",
        "cpu",
        "gradient",
        BACKWARD.replace("float new_", "float* new_").replace("new_ *", "*new_ *"),
        "compile_error",
        "the parameter `new_` cannot be `float*`: it is float32",
    ),
    "another function": ("pull", "cpu", "gradient", FORWARD, "compile_error", "define a function `pull_backward`"),
    "Warp's headers": (
        "pull",
        "cpu",
        "standalone",
        '#include "builtin.h"\n' + FORWARD.replace("0.5f", "wp::abs(0.5f)"),
        "compile_error",
        "'wp'",
    ),
    "no such code": ("total", "cpu", "gradient", BACKWARD, "not_run", "the row has no standalone gradient"),
}


def answer(row, task, completion):
    return {"id": row["id"], "target": row["target"], "task": task, "completion": completion}


def test_every_answer_gets_the_verdict_that_it_deserves(scorer, written_rows):
    given = [
        answer(written_rows[name, target], task, spelled(text, target))
        for name, target, task, text, *_ in ANSWERS.values()
    ]
    misjudged = {
        why: score
        for (why, (*_, verdict, words)), score in zip(ANSWERS.items(), scorer.score(given), strict=True)
        if (score.verdict, score.reward == 1) != (verdict, verdict == "passed") or words not in score.reason
    }
    assert misjudged == {}


def test_stored_completions_pass(scorer, first_run):
    rows = {
        (row["kernel_type"], row["target"]): row
        for row in read_rows(first_run / "data")
        if row["standalone_backward"] and row["coverage"] == 1
    }
    chosen = [rows[kind, target] for kind in ("struct", "helper", "atomic") for target in ("cpu", "cuda")]
    given = [answer(row, task, prompts.answer(row, task)) for row in chosen for task in prompts.STANDALONE_TASKS]
    assert {(score.verdict, score.exact, score.reward) for score in scorer.score(given)} == {("passed", True, 1)}


def test_stored_completions_are_read_as_they_are_also_after_what_was_given(first_rows):
    questions = [Question.of(row, task) for row in first_rows for task in prompts.STANDALONE_TASKS]
    questions = [question for question in questions if question.truth]
    assert len(questions) > 200
    for question in questions:
        truth, given, name = question.truth, question.given, question.function_name
        assert extract_code(f"Here it is:\n```cpp\n{truth}```\nThat is all.", False, name) == truth
        kernel = (
            replace(question, task="standalone", truth=given).function_name if question.task == "gradient" else name
        )
        assert joined(given, truth, kernel) == (given, truth, False)
        assert not joined(given, f"{given}\n{truth}", kernel).redefines


def test_an_answer_faces_the_launches_that_its_row_faced(written_rows):
    trials = trials_for(Question.of(written_rows["struct", "cpu"], "gradient"), seed=0).each
    faced = oracle_for(STRUCT).cases
    assert {case.kind for case in faced} >= {None, "gradients in use", "layout"}
    assert pack([trial.case for trial in trials[1 : len(faced)]]) == pack(
        [with_other_gradients_unchanged(trials[0].module, case) for case in faced[1:]]
    )
    assert [trial.label for trial in trials[-2:]] == ["fresh inputs", "large fresh inputs"]
