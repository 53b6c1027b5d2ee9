"""The rules' constants, read from the C headers that state them: `RULE.FAR` is `BF_RULE_FAR`."""

import re
from pathlib import Path
from types import SimpleNamespace

_CORE = Path(__file__).parents[1] / "runtime" / "core"


def _defined_in(header: Path, prefix: str) -> SimpleNamespace:
    found = re.findall(rf"#define {prefix}(\w+) (-?[\d.]+)(f?)", header.read_text("utf-8"))
    return SimpleNamespace(
        **{name: float(number) if suffix else int(number) for name, number, suffix in found}
    )


RULE = _defined_in(_CORE / "model" / "prior_rule.h", "BF_RULE_")
LESSON = _defined_in(_CORE / "lessons" / "lesson_constants.h", "BF_LESSON_")
BACKDROP = _defined_in(_CORE / "lessons" / "backdrop_constants.h", "BF_BACKDROP_")
