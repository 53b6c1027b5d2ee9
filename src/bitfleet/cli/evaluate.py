"""`bitfleet evaluate`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from bitfleet.cli.progress import progress_bar
from bitfleet.cli.stream_options import StreamOptions, Text, with_stream_options
from bitfleet.errors import BitfleetError


@with_stream_options
def evaluate_command(
    stream: StreamOptions,
    model: Annotated[
        str,
        typer.Argument(help="A .bfm file, a supernet, module:function, or a Hugging Face name or folder."),
    ],
    data: Annotated[
        Text, typer.Option(help="A name, photos, a video, or a released set. Default: the model's own data.")
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(help="Such as source,tent or all or ebar@torch or ebar:key=value. May be repeated."),
    ] = None,
    subnet: Annotated[
        Text, typer.Option(help="Of a supernet: largest, smallest, an architecture or network@size.")
    ] = None,
    source_data: Annotated[
        Text, typer.Option(help="Clean data to calibrate on, beside a released set or a recording.")
    ] = None,
    threads: Annotated[int, typer.Option(min=1, max=256)] = 1,
    torch_device: Annotated[str, typer.Option(help="cpu or cuda, for torch methods.")] = "cpu",
    out: Annotated[
        list[Path] | None,
        typer.Option(
            help="Also write a .json or .md file, or an .html page with the confusion matrix and "
            "worst mistakes. May be repeated."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace any file at --out.")] = False,
) -> None:
    """Compare adaptation methods across corruptions, with memory and time a frame."""
    from bitfleet.evaluation import evaluate
    from bitfleet.outputs import FileKind, claim_outputs

    protocol, noun = stream.protocol(data), "an earlier evaluation"
    kinds = {
        ".json": FileKind.marked_with(noun, b'\n  "data_origin": '),
        ".md": FileKind.starting_with(noun, b"Accuracy in % of "),
        ".html": FileKind.marked_with(noun, b"<title>bitfleet evaluation: "),
    }
    suffixes = {path: path.suffix.lower() for path in out or ()}
    if odd := [path for path, suffix in suffixes.items() if suffix not in kinds]:
        raise BitfleetError(f"--out {odd[0]} should end in .html, .json or .md")
    files = {path: kinds[suffix] for path, suffix in suffixes.items()}
    with claim_outputs(files, inputs=[model, data], overwrite=overwrite) as write:
        with progress_bar("Preparing") as progress:
            evaluation = evaluate(
                model,
                data,
                method or None,
                protocol,
                subnet=subnet,
                source_data=source_data,
                threads=threads,
                device=torch_device,
                progress=progress,
            )
        print(evaluation.to_markdown(), end="")
        renderers: dict[str, Callable[[], bytes | str]]
        renderers = {".json": evaluation.to_json, ".md": evaluation.to_markdown, ".html": evaluation.to_html}
        write({path: renderers[suffix]() for path, suffix in suffixes.items()})
    if failed := [result.method for result in evaluation.methods if result.error]:
        raise BitfleetError(
            f"could not run {', '.join(failed)} on this model; the reasons are under the table"
        )
