"""The dataset card: a README whose front matter tells the `datasets` library the configs, splits and columns."""

from collections import Counter
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
import pyarrow as pa
import yaml

from warpmill.dataset.columns import Column
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.splits import SPLITS
from warpmill.models.records import OWN_LICENSE
from warpmill.models.rows import Row


@dataclass(kw_only=True)
class Tally:
    rows: Counter[tuple[str, str]] = field(default_factory=Counter)
    checks: Counter[tuple[str, str, str, str]] = field(default_factory=Counter)
    licenses: Counter[str] = field(default_factory=Counter)
    warp_versions: set[str] = field(default_factory=set)
    generator_versions: set[int] = field(default_factory=set)
    features: set[str] = field(default_factory=set)

    def add(self, row: Row) -> None:
        self.rows[row["target"], row["split"]] += 1
        self.checks[row["target"], row["checked_on"] or "not run", row["forward_check"], row["backward_check"]] += 1
        self.licenses[row["license"] or "unknown"] += 1
        self.warp_versions.add(row["warp_version"])
        self.generator_versions.update(filter(None, [row["generator_version"]]))
        self.features.update(row["features"])


def _feature(type_: pa.DataType) -> dict[str, Any]:
    if not pa.types.is_list(type_):
        return {"dtype": str(type_)}
    if pa.types.is_struct(type_.value_type):
        return {"list": [{"name": part.name, **_feature(part.type)} for part in type_.value_type]}
    return {"sequence": str(type_.value_type)}


def render_card(tally: Tally, options: ExportOptions, columns: dict[str, Column], commands: list[str]) -> str:
    targets = [target for target in map(str, options.targets) if any(tally.rows[target, split] for split in SPLITS)]
    features = [{"name": name, **_feature(column.type)} for name, column in columns.items()]
    configs = [
        {
            "config_name": target,
            "data_files": [
                {"split": split, "path": f"{target}/{split}-*.{options.format}"}
                for split in SPLITS
                if tally.rows[target, split]
            ],
        }
        for target in targets
    ]
    configs[0]["default"] = True  # type: ignore[assignment]
    header = {
        "pretty_name": "NVIDIA Warp kernels with their generated C++ and CUDA",
        "license": OWN_LICENSE.lower() if set(tally.licenses) == {OWN_LICENSE} else "other",
        "task_categories": ["text-generation"],
        "tags": ["code", "cuda", "nvidia-warp", "synthetic"],
        "configs": configs,
        "dataset_info": [{"config_name": target, "features": [dict(part) for part in features]} for target in targets],
    }
    text = files(__package__).joinpath("card.md.jinja").read_text(encoding="utf-8")
    return (
        jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
        .from_string(text)
        .render(
            header=yaml.safe_dump(header, sort_keys=False),
            tally=tally,
            targets=targets,
            splits=[split for split in SPLITS if any(tally.rows[target, split] for target in targets)],
            columns=columns,
            commands=commands,
            hold_out=options.hold_out,
            version=version("warpmill"),
        )
    )
