"""The dataset card: a README whose front matter tells the `datasets` library the configs, splits and columns."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
import pyarrow as pa
import yaml

from warpmill.dataset.options import ExportOptions
from warpmill.dataset.records import Part, Record, columns_for
from warpmill.dataset.splits import SPLITS
from warpmill.records.layout import FORWARD_ONLY
from warpmill.records.results import OWN_LICENSE

_LONGEST_LICENSE_NAME = 60


@dataclass(kw_only=True)
class ExportCounts:
    """What an export holds, for its card and for the command's summary."""

    rows: Counter[tuple[str, str]] = field(default_factory=Counter)
    checks: Counter[tuple[str, str, str, str]] = field(default_factory=Counter)
    licenses: Counter[str] = field(default_factory=Counter)
    warp_versions: set[str] = field(default_factory=set)
    generator_versions: set[int] = field(default_factory=set)
    parts: Counter[Part] = field(default_factory=Counter)
    tokens: Counter[Part] = field(default_factory=Counter)
    # The parts that are missing because the token budget had no room for any of their rows.
    left_out: list[Part] = field(default_factory=list)
    # Rows that were kept out of `train` because a real kernel has their shape.
    like_real: int = 0
    # Rows that were left out because a domain is held out, and theirs is not stored.
    without_domain: int = 0
    # Rows that were left out of the tasks because their launches miss a part of their kernel.
    partly_reached: int = 0
    # The records of a task export that come from forward-only rows. They are among `rows`.
    forward_only: int = 0
    # The forward-only rows of a plain export. They are in no split, and not among `rows`.
    for_scoring: int = 0
    # For each task on standalone code, the rows that are left out of it because they lack that code.
    lacking: Counter[str] = field(default_factory=Counter)
    # The rows of a plain export that have standalone code, and those that have its gradient too.
    standalone: int = 0
    standalone_gradients: int = 0

    def add(self, record: Record) -> None:
        row = record.row
        self.licenses[row["license"] or "unknown"] += 1
        self.warp_versions.add(row["warp_version"])
        self.generator_versions.update(filter(None, [row["generator_version"]]))
        if record.options.is_for_scoring_only(row):
            self.for_scoring += 1
            return
        self.forward_only += bool(row["forward_only"])
        if not record.task:
            self.standalone += row["standalone_forward"] is not None
            self.standalone_gradients += row["standalone_backward"] is not None
        self.parts[record.part] += 1
        self.tokens[record.part] += record.tokens
        self.rows[row["target"], row["split"]] += 1
        self.checks[row["target"], row["checked_on"] or "not run", row["forward_check"], row["backward_check"]] += 1

    def merge(self, other: "ExportCounts") -> None:
        for name in ("rows", "checks", "licenses", "warp_versions", "generator_versions", "parts", "tokens", "lacking"):
            getattr(self, name).update(getattr(other, name))
        for name in ("forward_only", "for_scoring", "standalone", "standalone_gradients"):
            setattr(self, name, getattr(self, name) + getattr(other, name))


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


def render_card(counts: ExportCounts, options: ExportOptions, commands: list[str], digests: Mapping[str, str]) -> str:
    targets = [target for target in map(str, options.targets) if any(counts.rows[target, split] for split in SPLITS)]
    # Without a config that names some files, `datasets` would load any shard that it finds, even a forward-only one.
    targets = targets or [options.targets[0].name]
    features = [{"name": name, **_feature(column.type)} for name, column in columns_for(options).items()]
    configs: list[dict[str, Any]] = [
        {
            "config_name": target,
            # `datasets` finds its cache by this header and not by the files, so the header must change when they do.
            "description": f"Rows for {target}, with the digest {digests[target]}",
            "data_files": [
                {"split": split, "path": f"{target}/{split}-*.{options.format}"}
                for split in [split for split in SPLITS if counts.rows[target, split]] or SPLITS[:1]
            ],
        }
        for target in targets
    ]
    configs[0]["default"] = True
    header = {
        "pretty_name": "NVIDIA Warp kernels with their generated C++ and CUDA",
        **_license(counts.licenses),
        "task_categories": ["text-generation"],
        "tags": ["code", "cuda", "nvidia-warp", "synthetic"],
        "configs": configs,
        "dataset_info": [{"config_name": target, "features": [dict(part) for part in features]} for target in targets],
    }
    text = files(__package__).joinpath("card.md.jinja").read_text(encoding="utf-8")
    template: jinja2.Template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        header=yaml.safe_dump(header, sort_keys=False),
        counts=counts,
        targets=targets,
        splits=[split for split in SPLITS if any(counts.rows[target, split] for target in targets)] or SPLITS[:1],
        forward_only_folder=FORWARD_ONLY,
        columns=columns_for(options),
        commands=commands,
        fence="`" * max([3, *(len(run) + 1 for run in re.findall("`+", "".join(commands)))]),
        options=options,
        version=version("warpmill"),
    )
