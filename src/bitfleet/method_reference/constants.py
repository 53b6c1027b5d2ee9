"""The constants of `prior-norm`, read from the C header that states them: `RULE.FAR` is `BF_RULE_FAR`."""

import re
from pathlib import Path
from types import SimpleNamespace

_HEADER = Path(__file__).parents[1] / "runtime" / "core" / "model" / "prior_rule.h"

RULE = SimpleNamespace(
    **{
        name: float(number) if suffix else int(number)
        for name, number, suffix in re.findall(
            r"#define BF_RULE_(\w+) (-?[\d.]+)(f?)", _HEADER.read_text("utf-8")
        )
    }
)
