"""`bitfleet train`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

PHOTO_SIDE_WITH_TEACHER = 64
INTERRUPTED = 130


def train_command(
    data: Annotated[str, typer.Option(help="fashion-mnist, cifar10, or a folder.")],
    out: Annotated[Path, typer.Option(help="The supernet file to write (.bfs).")],
    minutes: Annotated[float | None, typer.Option(help="Fit the whole schedule into this time.")] = None,
    epochs: Annotated[float | None, typer.Option(help="Passes over the data; 30 without --minutes.")] = None,
    pretrained: Annotated[
        str | None,
        typer.Option(help="Also fine-tune this ordinary network: mobilenetv4, a timm name, or a folder."),
    ] = None,
    pretrained_size: Annotated[
        int, typer.Option(min=64, max=512, help="The largest side of that network's input.")
    ] = 160,
    base: Annotated[
        str | None, typer.Option("--from", help="Fine-tune this supernet: a name or a file.")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(min=8, max=512, help="Side of the binary networks' input: 32, or 64 with --pretrained."),
    ] = None,
    augment: Annotated[
        str | None,
        typer.Option(help="camera (the default for photos), mix (for benchmarks), shift, or none."),
    ] = None,
    flip: Annotated[bool, typer.Option(help="Mirror images; turn off for text, digits and arrows.")] = True,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Train a binary supernet, and with --pretrained an ordinary network too. Run it again to resume."""
    from dataclasses import replace

    from bitfleet.cli.training_output import held_out_lines, training_progress
    from bitfleet.data import describe_dataset, is_photo_folder, load_dataset, load_datasets
    from bitfleet.model import load_supernet
    from bitfleet.model.supernet_file import encode_supernet
    from bitfleet.outputs import FileKind, claim_output
    from bitfleet.training.training import TrainingSettings, train

    are_photos = is_photo_folder(data)
    settings = TrainingSettings(epochs, minutes, flip=flip, seed=seed)
    settings = replace(
        settings, augmentation=augment.lower() if augment else "camera" if are_photos else "mix"
    )
    with claim_output(out, FileKind("a supernet"), inputs=[base], overwrite=overwrite) as output:
        start = load_supernet(base) if base else None
        if pretrained and are_photos and not (size or start):
            size = PHOTO_SIDE_WITH_TEACHER
        shape = (size, size, 3) if size else start.space.input_shape if start else None
        if pretrained:
            from bitfleet.training.distillation import input_sides, train_with_pretrained
            from bitfleet.training.pretrained import PretrainedNet

            net, sides = PretrainedNet(pretrained), input_sides(pretrained_size)
            net.check(sides)
        if pretrained and are_photos and shape:
            # Loading every size now decodes each photo once, and leaves them cached for search.
            dataset, *_, large = load_datasets(data, [shape, *((side, side, 3) for side in sides)], full=True)
        else:
            dataset = large = load_dataset(data, shape, full=True)
        print(*describe_dataset(dataset), sep="\n", flush=True)

        first, last = (
            output.path.with_name(output.path.name + end) for end in (".pretrained.checkpoint", ".checkpoint")
        )
        if resumed := [path for path in (first, last) if path.exists()]:
            print(f"Resuming from {resumed[-1]}", file=sys.stderr)
        try:
            with training_progress() as report:
                if pretrained:
                    supernet = train_with_pretrained(
                        dataset, large, net, sides, settings, start, (first, last), report
                    )
                else:
                    supernet = train(dataset, settings, start, last, report)
        except KeyboardInterrupt:
            saved = [path for path in (first, last) if path.exists()]
            outcome = f"The work is saved in {saved[-1]}: the same command resumes." if saved else ""
            print(f"Stopped. {outcome or 'No step had been taken.'}", file=sys.stderr)
            raise typer.Exit(INTERRUPTED) from None
        output.write(encode_supernet(supernet))
        for path in (first, last) if pretrained else (last,):
            path.unlink(missing_ok=True)
    print(f"Wrote {out}", flush=True)
    print(*held_out_lines(supernet, dataset), sep="\n")
