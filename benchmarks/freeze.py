"""Choose the next set of questions for `warpmill bench`, write it into the package, and print the lines that name it.

The kernels are Warp's own examples, and generated ones of the domains that `export --hold-out bench` holds out, with
shapes of the split `test`. They go through the usual pipeline. Each gives one question, so that the questions are
independent. A question is kept if its launches take every branch, its own answer passes without a GPU, an empty body
compiles and is wrong, and neither its prompt nor its answer is longer than --characters.

--examples has folders or files under warp/examples, and --real is the most questions on them. For a trial, --out writes
the set elsewhere. --verify N writes nothing, and lists the questions of set N that today's judge would not keep.
"""

import random
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from importlib.metadata import distribution
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import options, temporary_folder
from tests.support.signatures import empty_answer
from warpmill import KernelGenerator, prompts
from warpmill.cli.options import spec_from
from warpmill.dataset.export import export
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.splits import BENCH_DOMAINS, split_of_shape
from warpmill.generate.policies.kernel_types import POLICIES
from warpmill.ingest.collect import collect
from warpmill.ingest.files import source_files
from warpmill.models.jobs import open_job
from warpmill.models.schema import open_database
from warpmill.models.sources import Ingested
from warpmill.records.results import OWN_LICENSE, Entry, Origin
from warpmill.records.spec import KERNEL_TYPES, specs_for
from warpmill.records.states import OriginKind, Verdict
from warpmill.records.targets import DEFAULT_ARCH, TARGET_NAMES
from warpmill.scoring.bench.questions import SET_HASHES, BenchQuestion, frozen_set, set_file, write_set
from warpmill.scoring.bench.results import RULES
from warpmill.scoring.export import Export
from warpmill.scoring.predictions import prediction_of
from warpmill.scoring.scorer import open_pool, score_all
from warpmill.system.settings import Settings
from warpmill.system.usage import cores
from warpmill.worker.local import run_locally

SHARES = {"standalone": 0.35, "gradient": 0.35, "forward": 0.1, "backward": 0.1, "python": 0.1}
FRAMEWORKS = ("torch", "cupy", "jax")
FIRST_SEED, SIZES = 2 * 10**12, "small,medium"
# Some kernels give no question, so there are more of them.
SPARE = 1.4
FOR_NEW_QUESTIONS = replace(RULES, needs_full_coverage=True)
# How many seeds a process searches at a time, and how many questions are judged together.
SEEDS_AT_ONCE, QUESTIONS_AT_ONCE = 200, 16


class Candidate(NamedTuple):
    """A kernel that a question may be about. `origin` and `source` are as in BenchQuestion."""

    entry: Entry
    origin: str
    source: dict


def installed(file):
    return Path(str(distribution("warp-lang").locate_file(file)))


def credit(file):
    """Return the copyright and the licence that the header of one of Warp's files states."""
    header = dict(re.findall(r"^# SPDX-([\w-]+): (.*)$", installed(file).read_text(), re.MULTILINE))
    return {"copyright": header["FileCopyrightText"], "license": header["License-Identifier"]}


def examples(names, settings, jobs):
    """Lift the kernels of Warp's own examples, but for those that start another framework."""
    places = [installed(f"warp/examples/{name}") for name in names.split(",")]
    paths = [path for place in places for path in (sorted(place.glob("*.py")) if place.is_dir() else [place])]
    paths = [path for path in paths if not any(f"import {name}" in path.read_text() for name in FRAMEWORKS)]
    files = [file for path in paths for file in source_files(str(path))]
    for place, entry in collect(files, settings, None, jobs, lambda *_: None).kernels:
        file = place.rpartition(":")[0]
        yield Candidate(entry, "real", {"file": file, "name": entry.kernel.name, **credit(file)})


def held_out_among(first_seed):
    """Generate the kernels of some seeds, and keep those of the held-out domains whose shapes are in `test`."""
    types = [
        f"{name}:{weight}"
        for name, weight in KERNEL_TYPES.items()
        if any(domain.name in BENCH_DOMAINS for domain in POLICIES[name].domains)
    ]
    found = []
    for spec in specs_for(range(first_seed, first_seed + SEEDS_AT_ONCE), types, SIZES):
        kernel = KernelGenerator().generate(spec)
        if kernel.domain in BENCH_DOMAINS and split_of_shape(kernel.structure_hash) == "test":
            entry = Entry(kernel=kernel, origin=Origin(kind=OriginKind.GENERATED, license=OWN_LICENSE, spec=spec))
            found.append(Candidate(entry, "generated", asdict(spec)))
    return found


def held_out(wanted, jobs):
    found, starts = [], count(FIRST_SEED, SEEDS_AT_ONCE)
    with ProcessPoolExecutor(jobs) as pool:
        while len(found) < wanted:
            found += (each for some in pool.map(held_out_among, [next(starts) for _ in range(jobs)]) for each in some)
    return found[:wanted]


def checked_rows(candidates, settings, folder, jobs):
    """Take each kernel through the pipeline for one target, and pair it with its row if an export has one."""
    database, keys = open_database(settings.database_url), []
    for turn, target in enumerate(TARGET_NAMES):
        entries = [candidate.entry for candidate in candidates[turn :: len(TARGET_NAMES)]]
        spec = spec_from(Ingested(count=len(entries), entries=entries), target, str(DEFAULT_ARCH), "run")
        run_locally(settings, database, open_job(database, spec, jobs), jobs, [], True, lambda _: None)
        keys += [(entry.kernel.id, target) for entry in entries]
    export(database, folder, ExportOptions())
    exported = Export(folder)
    rows = {kernel_id: row for (kernel_id, _), row in exported.rows([k for k in keys if not exported.lacks(k)]).items()}
    return [(each, rows[each.entry.kernel.id]) for each in candidates if each.entry.kernel.id in rows]


def flaws(pool, questions, rules):
    """Say for each question why it may not be asked, or give an empty string."""
    answers = [
        prediction_of(question.named_key | {"completion": text}, 0)
        for question in questions
        for text in (prompts.answer(question.row, question.task), empty_body(question))
    ]
    rows = {question.key[:2]: question.row for question in questions}
    scores = score_all(pool, answers, rows, rules, lambda *_: None)
    return [flaw(own, empty) for own, empty in zip(scores[::2], scores[1::2], strict=True)]


def empty_body(question):
    # Today's prompt, since those of set 1 do not define all that their signatures name.
    return empty_answer(prompts.prompt(question.row, question.task), question.task)


def flaw(own, empty):
    if own.verdict is not Verdict.PASSED:
        return f"its own answer is {own.verdict}: {own.reason}"
    if not own.scored:
        return "no launch takes one of its branches"
    return "" if empty.verdict is Verdict.WRONG else f"an empty body is {empty.verdict}: {empty.reason}"


def possible_questions(candidate, row, characters):
    """Write a question for each task that the row has an answer to, if both are short enough."""
    wording = random.Random(row["id"]).choice(prompts.WORDINGS[1:])
    kept, questions = {name: value for name, value in row.items() if name != "line_map"}, {}
    for task in SHARES:
        if (answer := prompts.answer(row, task)) and len(answer) <= characters:
            prompt = prompts.prompt(row, task, wording)
            if len(prompt) <= characters:
                questions[task] = BenchQuestion(
                    origin=candidate.origin,
                    source=candidate.source,
                    task=task,
                    wording=wording,
                    prompt=prompt,
                    row=kept,
                )
    return questions


def choose(pool, possible, wanted, chosen):
    """Add fair questions to `chosen` until it has `wanted`. Each kernel gets the task that is furthest behind."""
    waiting = list(filter(None, possible))
    while waiting and len(chosen) < wanted:
        size = min(QUESTIONS_AT_ONCE, wanted - len(chosen))
        batch, waiting, tried = waiting[:size], waiting[size:], []
        counts = Counter(question.task for question in chosen)
        for questions in batch:
            task = min(questions, key=lambda task: (counts[task] + 0.5) / SHARES[task])
            counts[task] += 1
            tried.append(questions.pop(task))
        for questions, question, why in zip(batch, tried, flaws(pool, tried, FOR_NEW_QUESTIONS), strict=True):
            if not why:
                chosen.append(question)
            else:
                print(f"left out {' '.join(question.key)}: {why}")
                waiting[:0] = [questions] if questions else []
        print(f"{len(chosen)} questions", flush=True)


def print_lines(version, set_hash, questions):
    def counted(values):
        return Counter(sorted(values))

    def listed(counts, mark="`"):
        return ", ".join(f"{number} {mark}{name}{mark}" for name, number in counts.most_common())

    origins, tasks = counted(each.origin for each in questions), counted(each.task for each in questions)
    targets = counted(each.row["target"] for each in questions)
    print(f'\nwarpmill/scoring/bench/questions.py, in SET_HASHES:\n    {version}: "{set_hash}",')
    print(f"tests/scoring/test_bench.py, in RELEASED:\n    {version}: {(set_hash, dict(origins), dict(tasks))},")
    print("docs/bench.md, in the table of sets:")
    print(f"| {version} | `{set_hash}` | {listed(origins, '')} | {listed(targets)} | {listed(tasks)} |")
    domains = counted(each.row["domain"] for each in questions if each.origin == "generated")
    print(f"\nThe generated questions' domains: {listed(domains, '')}")


def freeze(given, settings, folder, pool):
    version = max(SET_HASHES) + 1
    path = Path(given.out or set_file(version))
    if path.exists():
        raise SystemExit(f"{path} exists, and a released set never changes")
    real = list(examples(given.examples, settings, given.jobs))
    random.Random(0).shuffle(real)
    real = real[: round(SPARE * given.real)]
    # Many examples give no question, and generated kernels then take their place.
    generated = held_out(round(SPARE * (given.questions - min(given.real, len(real)) // 2)), given.jobs)
    by_shape = {each.entry.kernel.structure_hash: each for each in (*generated, *real)}
    print(f"checking {len(by_shape)} kernels", flush=True)
    rows, chosen = checked_rows(list(by_shape.values()), settings, folder / "data", given.jobs), []
    # The examples come first, so that generated kernels can make up for the tasks that those lack.
    for origin, wanted in (("real", given.real), ("generated", given.questions)):
        possible = [
            possible_questions(each, row, given.characters)
            for each, row in rows
            if each.origin == origin and row["coverage"] == 1
        ]
        choose(pool, possible, wanted, chosen)
    if len(chosen) < given.questions:
        print(f"warning: only {len(chosen)} questions are fair; raise SPARE for more")
    random.Random(0).shuffle(chosen)
    print_lines(version, write_set(path, version, chosen), chosen)


def main():
    # The other folders' examples need tile algebra, which takes minutes to compile, or other frameworks.
    defaults = {"questions": 300, "real": 75, "examples": "core,fem,geometry,optim", "characters": 24_000}
    given = options(__doc__, **defaults, jobs=cores(), out=None, verify=0)
    with temporary_folder() as folder:
        settings = Settings(database_url=str(folder / "freeze.db"))
        with closing(open_pool(settings, jobs=given.jobs, sandbox=True, fleet=False, device=False)) as pool:
            if not given.verify:
                return freeze(given, settings, folder, pool)
            questions = frozen_set(given.verify).questions[: given.questions]
            found = {
                question.key: why for question, why in zip(questions, flaws(pool, questions, RULES), strict=True) if why
            }
    print(*(f"{' '.join(key)}: {why}" for key, why in found.items()), sep="\n")
    raise SystemExit(f"{len(found)} of {len(questions)} questions are not fair" if found else 0)


if __name__ == "__main__":
    main()
