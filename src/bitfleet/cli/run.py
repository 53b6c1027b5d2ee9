"""`bitfleet run`."""

import io
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from bitfleet.method_reference import DEFAULT_METHOD


def run_command(
    model: Annotated[
        Path, typer.Argument(help="A .bfm file from `bitfleet search`, `import` or `simulate`.")
    ],
    frames: Annotated[
        Path, typer.Argument(help="A folder of images, taken in natural order; one image; or a video.")
    ],
    method: Annotated[
        str | None,
        typer.Option(
            help=f"How to adapt; 'source' does not. [default: {DEFAULT_METHOD}, or that of --state]"
        ),
    ] = None,
    state: Annotated[Path | None, typer.Option(help="Resume from this saved state.")] = None,
    save_state: Annotated[Path | None, typer.Option(help="Save the adapted state here at the end.")] = None,
    save_report: Annotated[
        Path | None,
        typer.Option(help="Save a report for `status` and `reflux` here. Its name names the device."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let these replace any file, such as another model's state.")
    ] = False,
) -> None:
    """Classify frames, adapting after each. Prints CSV: file, label, confidence, recognised."""
    from bitfleet.cli.running import REPORT, Prediction, classify, named_report, state_kind
    from bitfleet.csv_text import csv_line
    from bitfleet.data import FrameSource
    from bitfleet.errors import BitfleetError
    from bitfleet.families import open_runtime
    from bitfleet.outputs import claim_output

    runtime = open_runtime(model, method and method.strip().lower(), state=state)
    source = FrameSource(frames, runtime.input_shape)
    if save_state and save_report and save_state.resolve() == save_report.resolve():
        raise BitfleetError("--save-state and --save-report need different files")
    with ExitStack() as claims:
        state_file, report_file = (
            claims.enter_context(claim_output(path, kind, inputs=[model, frames], overwrite=overwrite))
            if path
            else None
            for path, kind in ((save_state, state_kind(runtime)), (save_report, REPORT))
        )
        for note in source.notes:
            print(note, file=sys.stderr)
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Each row appears as it is known, and a file's name keeps its bytes whatever the locale.
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", line_buffering=True)
        print(csv_line(Prediction._fields))
        read = skipped = 0
        for frame in source:
            if isinstance(frame, BitfleetError):
                skipped += 1
                print(f"skipped: {frame}", file=sys.stderr)
            else:
                read += 1
                print(csv_line(classify(runtime, frame)))
        if state_file:
            state_file.write(runtime.state_bytes())
        if report_file:
            report_file.write(named_report(runtime, report_file.path))
    if skipped:
        raise BitfleetError(f"{skipped:,} of {read + skipped:,} images could not be read, and have no row")
