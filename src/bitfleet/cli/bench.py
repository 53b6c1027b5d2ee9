"""`bitfleet bench`."""

from pathlib import Path
from typing import Annotated

import typer

MOST_SECONDS = 600


def bench_command(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            help="Model files, or the presets cifar-small, cifar-large and imagenet-large, which have "
            "random weights.  [default: all three presets]",
        ),
    ] = None,
    seconds: Annotated[float, typer.Option(help="About how long to time each model.")] = 5,
    method: Annotated[
        list[str] | None,
        typer.Option(help="A method to time besides source and prior-norm; repeatable.  [default: all]"),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the figures to this JSON file.")] = None,
) -> None:
    """Time the runtime beside ONNX Runtime, LiteRT, torch and Larq Compute Engine, on one thread."""
    import json
    import sys

    from rich.console import Console

    from bitfleet.bench import report
    from bitfleet.bench.comparison import PRESETS, bench_model, compare
    from bitfleet.errors import BitfleetError
    from bitfleet.files import check_writable, write_atomically
    from bitfleet.runtime import METHODS

    if not 0 <= seconds <= MOST_SECONDS:
        raise BitfleetError(f"--seconds must be from 0 to {MOST_SECONDS}")
    loaded = {name: bench_model(name) for name in models or PRESETS}
    if out is not None:
        if out.resolve() in {Path(name).resolve() for name in loaded}:
            raise BitfleetError(f"--out would overwrite the model {out}; give another name")
        check_writable(out)

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    results = {}
    for name, model in loaded.items():
        # Plain lines: a spinner's thread would compete with the timings.
        print(f"Timing {name} ...", file=sys.stderr)
        comparison = compare(model, seconds, method or METHODS)
        console.print(report.heading(name, comparison), soft_wrap=True)
        console.print(report.engine_table(comparison), report.layer_table(comparison))
        console.print(*report.findings(comparison), "", sep="\n", soft_wrap=True)
        results[name] = report.as_json(comparison)
    if out is not None:
        write_atomically(out, json.dumps(results, indent=2) + "\n")
