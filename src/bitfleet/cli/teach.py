"""`bitfleet teach`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def teach_command(
    model: Annotated[Path, typer.Argument(help="A .bfm file. It stays as it is.")],
    out: Annotated[Path, typer.Option(help="The taught model, such as site.bfm.")],
    photos: Annotated[
        Path | None,
        typer.Argument(
            help="A few photos from the site: a folder for each class, known or new, or labels.csv."
        ),
    ] = None,
    nothing: Annotated[Path | None, typer.Option(help="Photos or a video of the empty scene.")] = None,
    states: Annotated[
        Path | None,
        typer.Option(help="A folder of devices' saved states, or one state, to take lessons from."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace any file at --out.")] = False,
) -> None:
    """Teach a model its site, in seconds, from a few labelled photos or from devices' lessons."""
    from bitfleet.data.dataset import some_of
    from bitfleet.model_files import encode_model
    from bitfleet.outputs import MODEL, claim_output
    from bitfleet.page.figures import plural
    from bitfleet.teaching import teach

    with claim_output(out, MODEL, inputs=[model, photos, nothing, states], overwrite=overwrite) as output:
        result = teach(model.expanduser(), photos, nothing=nothing, states=states)
        output.write(encode_model(result.model))
    for note in result.notes:
        print(note, file=sys.stderr)
    counts = result.lessons
    classes = f"{len(counts.keys() - {None}):,} of its {len(result.model.labels):,} classes"
    print(
        f"Taught {plural(counts.total(), 'lesson')}, for {classes}"
        + (f" and {counts[None]:,} for nothing" if counts[None] else "")
        + (f", with those of {plural(len(result.devices), 'device')}." if result.devices else ".")
    )
    if result.new_classes:
        print(f"New classes, whose logits follow the others: {some_of(result.new_classes)}.")
    print(f"Wrote {out}. Devices keep their states and lessons when they update to it.")
