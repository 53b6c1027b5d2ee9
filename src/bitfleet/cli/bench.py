"""`bitfleet bench`."""

from pathlib import Path
from typing import Annotated, Any

import typer

MOST_SECONDS = 600
_PEER = "A peer's input and outputs (found on held-out images unless given)"


def _peer_option(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=_PEER)


def bench_command(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            help="Model files, or the presets cifar-small, cifar-large and imagenet-large, which have "
            "random weights.  [default: all three presets]",
        ),
    ] = None,
    peer: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="An ONNX or TFLite classifier to time and score too; repeatable."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="The images to score peers on.  [default: the model's own]")
    ] = None,
    images: Annotated[
        int | None, typer.Option(min=1, help="Test images to score, clean and under each corruption.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="About how long to time each model.")] = 5,
    method: Annotated[
        list[str] | None,
        typer.Option(help="A further method to time; repeatable.  [default: all, or none beside a peer]"),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the figures to this JSON file.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace any file at --out.")] = False,
    peer_range: Annotated[int | None, _peer_option("A white pixel's value: 1 or 255.")] = None,
    peer_mean: Annotated[
        str | None, _peer_option("What is then subtracted: one number, or one a channel.")
    ] = None,
    peer_std: Annotated[str | None, _peer_option("What the result is divided by.")] = None,
    peer_bgr: Annotated[bool, _peer_option("It takes blue first.", "--peer-bgr")] = False,
    peer_labels: Annotated[Path | None, _peer_option("A file with each output's class, one a line.")] = None,
) -> None:
    """Time a model's methods on one thread, and with --peer time and score other classifiers beside it."""
    import json
    import sys
    from contextlib import nullcontext

    from rich.console import Console

    from bitfleet import families
    from bitfleet.errors import BitfleetError
    from bitfleet.importer.class_names import read_class_names
    from bitfleet.importer.preprocessing import Preprocessing
    from bitfleet.outputs import FileKind, claim_output
    from bitfleet.peer_timing import report
    from bitfleet.peer_timing.models import PRESETS, bench_model, data_of
    from bitfleet.peer_timing.side_by_side import Peers, side_by_side

    if not 0 <= seconds <= MOST_SECONDS:
        raise BitfleetError(f"--seconds must be from 0 to {MOST_SECONDS}")
    try:
        preprocessing = Preprocessing.from_options(peer_range, peer_mean, peer_std, peer_bgr)
    except BitfleetError as error:
        raise BitfleetError(str(error).replace("--", "--peer-")) from None
    if not peer and (data or images or preprocessing or peer_labels):
        raise BitfleetError("--data, --images and the --peer- options need --peer FILE")
    peers = Peers(peer or (), preprocessing, read_class_names(peer_labels) if peer_labels else None)
    loaded = {name: bench_model(name) for name in models or PRESETS}

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 140
    results = {}
    kind = FileKind.marked_with("the figures of `bitfleet bench`", b'\n    "engines": [\n')
    inputs = [*loaded, *peers.files, peer_labels]
    with claim_output(out, kind, inputs=inputs, overwrite=overwrite) if out else nullcontext() as output:
        for name, model in loaded.items():
            # Plain lines: a spinner's thread would compete with the timings.
            print(f"Timing {name} ...", file=sys.stderr)
            methods = method or (() if peer else families.family_of(model).methods)
            result = side_by_side(
                model, peers, data_of(name, model, data) if peer else None, seconds, methods, images
            )
            console.print(report.heading(name, result), soft_wrap=True)
            console.print(report.table(result))
            console.print(*report.findings(result), "", sep="\n", soft_wrap=True)
            results[name] = report.as_json(result)
        if output:
            output.write(json.dumps(results, indent=2) + "\n")
