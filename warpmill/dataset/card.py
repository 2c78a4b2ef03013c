"""The dataset card: a README whose front matter tells the `datasets` library the configs, splits and columns."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

import pyarrow as pa
import yaml

from warpmill.dataset.counts import ExportCounts
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.records import TASK_COLUMNS, columns_for
from warpmill.dataset.splits import GENERATED_SPLITS, SPLITS
from warpmill.dataset.templates import template
from warpmill.records.layout import FORWARD_ONLY
from warpmill.records.results import OWN_LICENSE
from warpmill.records.states import Verdict

_LONGEST_LICENSE_NAME = 60
_LONGEST_CELL = 200
_LONGEST_EXAMPLE = 8_000
# The Hub's names for sizes, from under a thousand rows up by factors of ten.
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B", "1B<n<10B")


def _backticks(text: str, least: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str, language: str, longest: int | None = None) -> str:
    """Write any text as a Markdown code block."""
    shown = text[:longest].rstrip("\n")
    fence, left = _backticks(shown, 3), len(text) - (longest or len(text))
    return f"{fence}{language}\n{shown}\n{fence}" + (f"\n\nIts last {left:,} characters are left out." * (left > 0))


def _cell(text: str) -> str:
    """Write any text as code in a cell of a Markdown table."""
    line = " ".join(text.split())
    line = line if len(line) <= _LONGEST_CELL else f"{line[:_LONGEST_CELL]}..."
    # A backslash of the text must not undo the one that keeps a bar from ending the cell.
    line = re.sub(r"(\\?)\|", lambda bar: f"{bar[1] and bar[1] + ' '}\\|", line)
    ticks, space = _backticks(line, 1), " " * ("`" in line)
    return f"{ticks}{space}{line}{space}{ticks}"


def _license(names: Collection[str]) -> dict[str, str]:
    """Return the card's licence fields. Beside `other`, the Hub wants a name of a-z, digits, dots and dashes."""
    if set(names) == {OWN_LICENSE}:
        return {"license": OWN_LICENSE.lower()}
    each = {name for joined in names for name in joined.split(" AND ")}
    name = re.sub(r"[^a-z0-9.]+", "-", " and ".join(sorted(each)).lower()).strip("-")
    return {"license": "other", "license_name": name if 0 < len(name) <= _LONGEST_LICENSE_NAME else "mixed"}


def _feature(type_: pa.DataType) -> dict[str, Any]:
    """Describe a column's type as the `datasets` library does."""
    if pa.types.is_struct(type_):
        return {"struct": [{"name": part.name, **_feature(part.type)} for part in type_]}
    if not pa.types.is_list(type_):
        return {"dtype": str(type_)}
    if pa.types.is_struct(type_.value_type):
        return {"list": _feature(type_.value_type)["struct"]}
    return {"sequence": str(type_.value_type)}


def _header(counts: ExportCounts, options: ExportOptions, targets: list[str], digests: Mapping[str, str]) -> str:
    rows = counts.rows
    configs: list[dict[str, Any]] = [
        {
            "config_name": target,
            # `datasets` finds its cache by this header and not by the files, so the header must change when they do.
            "description": f"Rows for {target}, with the digest {digests[target]}",
            "data_files": [
                {"split": split, "path": f"{target}/{split}-*.{options.format}"}
                for split in [split for split in SPLITS if rows[target, split]] or SPLITS[:1]
            ],
        }
        for target in targets
    ]
    configs[0]["default"] = True

    def features() -> list[dict[str, Any]]:
        # Made anew for each config, since YAML would write a shared list as a reference.
        return [{"name": name, **_feature(column.type)} for name, column in columns_for(options).items()]

    is_synthetic = any(split != "real" for _, split in rows)
    header = {
        "pretty_name": "NVIDIA Warp kernels with their generated C++ and CUDA",
        **_license(counts.licenses),
        "task_categories": ["text-generation"],
        "tags": ["code", "cuda", "nvidia-warp", *["synthetic"] * is_synthetic],
        "size_categories": [_SIZES[: max(1, len(str(rows.total())) - 2)][-1]],
        "configs": configs,
        "dataset_info": [{"config_name": target, "features": features()} for target in targets],
    }
    return yaml.safe_dump(header, sort_keys=False)


class _Task(NamedTuple):
    """A task that the export has rows for, and the line of Python that loads those of one target."""

    name: str
    rows: list[int]
    loading: str


def _tasks(counts: ExportCounts, options: ExportOptions, targets: list[str]) -> list[_Task]:
    tasks = []
    for name, columns in TASK_COLUMNS.items():
        if having := [target for target in targets if counts.tasks[name, target]]:
            line = f'{name} = load_dataset("DIR", "{having[-1]}")'
            total = sum(count for part, count in counts.parts.items() if part.target == having[-1])
            if counts.tasks[name, having[-1]] < total:
                test = f'row["task"] == "{name}"' if options.tasks else f'row["{columns[-1]}"] is not None'
                line += f".filter(lambda row: {test})"
            if not options.tasks:
                line += f".select_columns({list(columns)})".replace("'", '"')
            tasks.append(_Task(name, [counts.tasks[name, target] for target in targets], line))
    return tasks


def _by_check(counts: ExportCounts) -> Counter[str]:
    """Count the records that each of the card's limits is about."""
    found = Counter[str]()
    for (_, place, forward, backward), count in counts.checks.items():
        found["on_host"] += count * (place == "cuda-on-host")
        found["not_run"] += count * (forward == Verdict.NOT_RUN)
        found["only_forward"] += count * (forward == Verdict.PASSED and backward == Verdict.NOT_RUN)
        found["mismatched"] += count * (Verdict.MISMATCH in (forward, backward))
    return found


def render_card(counts: ExportCounts, options: ExportOptions, commands: list[str], digests: Mapping[str, str]) -> str:
    """Write the card. `commands` are those that made the rows."""
    rows = counts.rows
    targets = [target for target in map(str, options.targets) if any(rows[target, split] for split in SPLITS)]
    splits = [split for split in SPLITS if any(rows[target, split] for target in targets)]
    return template("card.md.jinja", fenced=_fenced, cell=_cell).render(
        # Without a config that names some files, `datasets` would load any shard, even a forward-only one.
        header=_header(counts, options, targets or [options.targets[0].name], digests),
        counts=counts,
        rows=rows,
        targets=targets,
        splits=splits,
        has_generated=not set(splits).isdisjoint(GENERATED_SPLITS),
        domains=sorted({domain for domain, _ in counts.domains}, key=lambda domain: (not domain, domain.lower())),
        tasks=_tasks(counts, options, targets),
        by_check=_by_check(counts),
        longest_example=_LONGEST_EXAMPLE,
        forward_only_folder=FORWARD_ONLY,
        columns=columns_for(options),
        commands="\n".join([*commands, f"warpmill export --out DIR{options.flags}"]),
        options=options,
        version=version("warpmill"),
    )
