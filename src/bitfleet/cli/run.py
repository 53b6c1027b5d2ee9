"""`bitfleet run`."""

import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bitfleet.errors import BitfleetError
from bitfleet.method_reference import DEFAULT_METHOD

if TYPE_CHECKING:
    from bitfleet import Runtime
    from bitfleet.data import Frame


def run_command(
    model: Annotated[
        Path, typer.Argument(help="A .bfm file from `bitfleet search`, `import` or `simulate`.")
    ],
    frames: Annotated[
        str,
        typer.Argument(
            help="A folder of images, taken in natural order; one image; a video; or a camera, "
            "such as 0, /dev/video2 or rtsp://HOST/PATH, which is read until Ctrl-C."
        ),
    ],
    method: Annotated[
        str | None,
        typer.Option(
            help=f"How to adapt; 'source' does not. [default: {DEFAULT_METHOD}, or that of --state]"
        ),
    ] = None,
    events: Annotated[
        bool, typer.Option("--events", help="Print a row for each visit: first, last, label, confidence.")
    ] = False,
    visit_frames: Annotated[
        int, typer.Option(min=1, help="A visit has this many recognised frames or more.")
    ] = 3,
    visit_gap: Annotated[int, typer.Option(min=1, help="This many other frames in a row end a visit.")] = 8,
    state: Annotated[Path | None, typer.Option(help="Resume from this saved state.")] = None,
    save_state: Annotated[
        Path | None,
        typer.Option(help="Save the adapted state here at the end. One that is there already is resumed."),
    ] = None,
    save_report: Annotated[
        Path | None,
        typer.Option(help="Save a report for `status` and `reflux` here. Its name names the device."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let these replace any file, and start --save-state afresh.")
    ] = False,
) -> None:
    """Classify frames, adapting after each. Prints CSV: file, label, confidence, recognised."""
    from bitfleet.cli.events import Event, visit_events
    from bitfleet.cli.running import Prediction, classify, named_report, state_kind
    from bitfleet.csv_text import csv_line
    from bitfleet.data import FrameSource
    from bitfleet.data.camera import CameraSource, is_camera, public_name
    from bitfleet.families import open_runtime
    from bitfleet.outputs import REPORT, claim_outputs

    method = method and method.strip().lower()
    runtime = open_runtime(model, method, state=state)
    source = (CameraSource if is_camera(frames) else FrameSource)(
        frames, runtime.input_shape, fit=runtime.fit
    )
    frames = public_name(frames)
    if save_state and save_state == save_report:
        raise BitfleetError("--save-state and --save-report need different files")
    kinds = {path: kind for path, kind in ((save_state, state_kind(runtime)), (save_report, REPORT)) if path}
    with claim_outputs(kinds, inputs=[model, frames], overwrite=overwrite) as write:
        if save_state and not overwrite and (learned := _content(save_state)):
            if state is None:
                runtime = _resumed(model, method, save_state)
            elif learned != _content(state):
                raise BitfleetError(
                    f"{save_state} has learned other things than {state}, and they would be lost. "
                    "Choose another name, or pass --overwrite."
                )
        for note in source.notes:
            print(note, file=sys.stderr)
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Each row appears as it is known, and a file's name keeps its bytes whatever the locale.
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", line_buffering=True)
        print(csv_line((Event if events else Prediction)._fields))
        readable = _Readable(source)
        if events:
            rows: Iterable[tuple] = visit_events(
                runtime, readable, visit_frames, visit_gap, not Path(frames).is_dir()
            )
        else:
            rows = (classify(runtime, frame) for frame in readable)
        for row in rows:
            print(csv_line(row))
        read, skipped = readable.read, readable.skipped
        if read:
            saved = {save_state: runtime.state_bytes()} if save_state else {}
            write(saved | ({save_report: named_report(runtime, save_report)} if save_report else {}))
    if not read:
        raise BitfleetError(f"no frame of {frames} could be read" + ", so nothing was saved" * bool(kinds))
    if skipped:
        outcome = "have no row" + ". What the others taught was saved" * bool(kinds)
        lost = "the damaged frames" if readable.lost_frames else f"{skipped:,} of {read + skipped:,} images"
        raise BitfleetError(f"{lost} could not be read, and {outcome}")


class _Readable:
    """The frames of a source. The others are named on standard error."""

    def __init__(self, source: "Iterable[Frame | BitfleetError]") -> None:
        self._source, self.read, self.skipped, self.lost_frames = source, 0, 0, False

    def __iter__(self) -> "Iterator[Frame]":
        from bitfleet.data.decoding.video import DamagedFrames

        for frame in self._source:
            if isinstance(frame, BitfleetError):
                self.skipped += 1
                self.lost_frames |= isinstance(frame, DamagedFrames)
                print(f"skipped: {frame}", file=sys.stderr)
            else:
                self.read += 1
                yield frame


def _content(path: Path) -> bytes:
    return path.expanduser().read_bytes() if path.expanduser().is_file() else b""


def _resumed(model: Path, method: str | None, state: Path) -> "Runtime":
    from bitfleet import Runtime

    try:
        runtime = Runtime.from_state(model, state.expanduser(), method)
    except BitfleetError as error:
        raise BitfleetError(f"{error}. Choose another name, or pass --overwrite to start afresh.") from error
    print(f"Resuming from {state}; --overwrite would start afresh.", file=sys.stderr)
    return runtime
