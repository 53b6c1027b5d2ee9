"""`bitfleet import`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

_NUMBER_LISTS = ("--mean", "--std")
_NUMBER = re.compile(r"[\[(]?-?[\d.][\d.e-]*[,\])]?")


class Command(TyperCommand):
    """Takes `--mean 0.5 0.5 0.5` as it takes `--mean 0.5,0.5,0.5`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        joined: list[str] = []
        for argument in args:
            if len(joined) > 1 and joined[-2] in _NUMBER_LISTS and _NUMBER.fullmatch(argument):
                joined[-1] += f" {argument}"
            else:
                joined.append(argument)
        return super().parse_args(ctx, joined)


def import_command(
    model: Annotated[
        Path, typer.Argument(help="A convolutional classifier, as a float ONNX or TFLite file.")
    ],
    data: Annotated[str, typer.Option(help="Class folders of the photos that it is meant for.")],
    out: Annotated[Path, typer.Option(help="The model file (.bfm) to write.")],
    mean: Annotated[
        str | None, typer.Option(help="What the graph expects subtracted: one number, or one a channel.")
    ] = None,
    std: Annotated[str | None, typer.Option(help="What it expects the result divided by.")] = None,
    range: Annotated[
        int | None, typer.Option(help="A white pixel's value before that: 1 or 255.  [default: 1]")
    ] = None,
    bgr: Annotated[bool, typer.Option("--bgr", help="The graph takes blue first, as OpenCV gives.")] = False,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Each output's class, one a line.  [default: the sorted folders]"),
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(help="A side or HEIGHTxWIDTH, if the graph takes any size.  [default: 224]"),
    ] = None,
    fit: Annotated[
        str | None,
        typer.Option(
            metavar="whole|crop", help="Squeeze the frame, or cut out its centre.  [default: the better]"
        ),
    ] = None,
    stays_float: Annotated[
        bool, typer.Option("--float", help="Keep float32, even where int8 would be as accurate.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace any file at --out.")] = False,
) -> None:
    """Make a model that adapts from a classifier that you already have. Needs no torch."""
    import sys

    from bitfleet.config.units import COUNT, SIZE
    from bitfleet.data.images import check_fit
    from bitfleet.families import encode_model
    from bitfleet.importer import Preprocessing, import_model
    from bitfleet.outputs import MODEL, claim_output

    preprocessing = Preprocessing.from_options(range, mean, std, bgr)
    say = partial(print, file=sys.stderr)
    with claim_output(out, MODEL, inputs=[model, labels], overwrite=overwrite) as output:
        imported, confusion, doubt = import_model(
            model,
            data,
            preprocessing,
            labels,
            size,
            say,
            fit=None if fit is None else check_fit(fit),
            int8=not stays_float,
        )
        content = encode_model(imported)
        output.write(content)
    architecture = imported.architecture
    parameters, macs = COUNT.format(architecture.parameters), COUNT.format(architecture.macs)
    print(f"network       {architecture}: {parameters} parameters, {macs} multiply-accumulates")
    print(f"arithmetic    {'int8, in the C library' if imported.int8 else 'float, in ONNX Runtime'}")
    print(f"input         {imported.metadata['imported']['preprocessing']}, now part of the model")
    print(f"fit           {imported.fit}")
    print(f"adapts at     {', '.join('x'.join(map(str, shape)) for shape in architecture.tap_shapes)}")
    accuracy, *others = confusion.lines(imported.labels, "of your")
    print(f"{accuracy}, {doubt}" if doubt else accuracy, *others, sep="\n")
    print("These figures flatter the model if it was trained on the same photos.")
    print(f"Wrote {out} ({SIZE.format(len(content))})")
