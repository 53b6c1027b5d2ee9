"""`bitfleet export`."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from bitfleet.method_reference import DEFAULT_METHOD

MOST_CHECKED_IMAGES = 500
CONDITION_LEFT_OUT = (
    "Of --state, only trained parameters and lessons were taken. Its correction for the light and noise "
    "that the camera saw last would spoil the others. --adaptive keeps every condition; --last-condition "
    "fixes that one."
)


class Format(StrEnum):
    ONNX = "onnx"
    TFLITE = "tflite"
    LARQ = "larq"
    C = "c"
    ANDROID = "android"
    WEB = "web"


def export_command(
    model: Annotated[Path, typer.Argument(help="A model file (.bfm) from `search`, `simulate` or `import`.")],
    format: Annotated[Format, typer.Option(case_sensitive=False, help="What to write.")],
    out: Annotated[Path, typer.Option(help="The file to write; a folder for c, android and web.")],
    adaptive: Annotated[
        bool,
        typer.Option(
            "--adaptive", help=f"onnx, tflite: put {DEFAULT_METHOD} in the graph, state in and out."
        ),
    ] = False,
    int8: Annotated[
        bool,
        typer.Option(
            "--int8", help="onnx, tflite: a frozen, fully integer file, for NPUs and int8 runtimes."
        ),
    ] = False,
    state: Annotated[Path | None, typer.Option(help="Start from a device's saved state (.bfstate).")] = None,
    last_condition: Annotated[
        bool,
        typer.Option(
            "--last-condition",
            help="Also fix the correction for what --state saw last, for a camera whose view never changes.",
        ),
    ] = False,
    images: Annotated[
        Path | None,
        typer.Option(
            help=f"onnx, tflite, larq: also check on up to {MOST_CHECKED_IMAGES} images of this folder."
        ),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(help=f"c, android, web: the method that the device runs.  [default: {DEFAULT_METHOD}]"),
    ] = None,
    ram: Annotated[
        str | None, typer.Option(help="c: the RAM for the arena, the image and the stack, such as '256 KiB'.")
    ] = None,
    lessons: Annotated[
        int | None,
        typer.Option(help="c: leave room for this many lessons.  [default: 64, or what fits --ram]"),
    ] = None,
    spare_classes: Annotated[
        int, typer.Option(min=0, help="c: leave room for a later model with so many more classes.")
    ] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files at --out that `export` did not write.")
    ] = False,
) -> None:
    """Write a model for another runtime, and check it against bitfleet's own."""
    from bitfleet import families
    from bitfleet.config.units import SIZE
    from bitfleet.errors import BitfleetError
    from bitfleet.exporter import export_graph
    from bitfleet.exporter.graph_export import require_format
    from bitfleet.exporter.self_check import folder_images

    require_format(model, format)
    if (ram is not None or lessons is not None or spare_classes) and format is not Format.C:
        raise BitfleetError("--ram, --lessons and --spare-classes are for c")

    if last_condition and state is None:
        raise BitfleetError("--last-condition needs --state")
    options: dict[str, Any] = {"state": state, "last_condition": last_condition, "overwrite": overwrite}
    notes = [CONDITION_LEFT_OUT] if state and not (adaptive or last_condition) else []

    if format in (Format.C, Format.ANDROID, Format.WEB):
        from bitfleet.exporter.android_export import export_android
        from bitfleet.exporter.c_export import export_c
        from bitfleet.exporter.web_export import export_web

        if images is not None or adaptive:
            raise BitfleetError(
                f"--images and --adaptive are not for {format}, which adapts as --method says"
            )
        if int8:
            raise BitfleetError(f"--int8 is for onnx and tflite; {format} keeps the model's own arithmetic")
        if ram is not None:
            options["ram_budget"] = int(SIZE.parse(ram))
        if lessons is not None:
            options["lessons"] = lessons
        if spare_classes:
            options["spare_classes"] = spare_classes
        writers: dict[str, Callable[..., str]] = {"c": export_c, "android": export_android, "web": export_web}
        checked = writers[format](model, out, method or DEFAULT_METHOD, **options)
        print(f"Wrote {out}", checked, *notes, sep="\n")
        return

    if method is not None:
        raise BitfleetError(
            f"--method is for c, android and web; a graph adapts with --adaptive, by {DEFAULT_METHOD}"
        )
    own = None
    if images is not None:
        loaded = families.load_model(model)
        own = folder_images(images, loaded.architecture.input_shape, loaded.fit, MOST_CHECKED_IMAGES)
    report = export_graph(model, out, format, adaptive=adaptive, int8=int8, images=own, **options)
    print(f"Wrote {out} ({SIZE.format(report.size_bytes)})")
    print(f"Checked against the native runtime in {report.checked_in}{', allowing for rounding' * int8}:")
    print(f"  generated: {report.generated}")
    if report.given:
        print(f"  {images}: {report.given}")
    if adaptive:
        notes.append("Give the input `state` zeros at first, then each frame's output `state_next`.")
    for note in notes:
        print(note)
