"""`bitfleet train`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

PHOTO_SIDE_WITH_TEACHER = 64
INTERRUPTED = 130


def train_command(
    data: Annotated[
        list[str], typer.Option(help="fashion-mnist, cifar10, or a folder. Repeat it to add folders.")
    ],
    out: Annotated[Path, typer.Option(help="The supernet file to write (.bfs).")],
    minutes: Annotated[float | None, typer.Option(help="Fit the whole schedule into this time.")] = None,
    epochs: Annotated[float | None, typer.Option(help="Passes over the data; 30 without --minutes.")] = None,
    pretrained: Annotated[
        str | None,
        typer.Option(
            help="Networks to fine-tune too, with commas: mobilenetv3, mobilenetv4, timm names or folders."
        ),
    ] = None,
    pretrained_size: Annotated[
        int | None,
        typer.Option(min=64, max=512, help="The largest side of their input: 224, or as in --from."),
    ] = None,
    base: Annotated[
        str | None, typer.Option("--from", help="Go on from this supernet: a bundled name, or your own file.")
    ] = None,
    forget: Annotated[
        bool,
        typer.Option("--forget", help="Take only the weights of --from, and not its classes and photos."),
    ] = False,
    fit: Annotated[
        str | None,
        typer.Option(
            help="whole squeezes all of a photo; crop cuts out its centre. [default: whole, or as in --from]"
        ),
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
    """Train a binary supernet, and with --pretrained ordinary networks too. Run it again to resume."""
    from dataclasses import replace

    from bitfleet.cli.training_output import held_out_lines, training_progress
    from bitfleet.data import align_labels, describe_dataset, is_photo_folder, load_datasets
    from bitfleet.data.dataset import with_new_labels
    from bitfleet.data.images import check_fit
    from bitfleet.data.joining import JOINED_BY
    from bitfleet.model import load_supernet, supernet_path
    from bitfleet.model.supernet_file import BUNDLED, encode_supernet
    from bitfleet.outputs import FileKind, claim_output
    from bitfleet.training.continuing import with_earlier_data
    from bitfleet.training.distillation import checkpoints_beside, networks_to_tune, train_with_pretrained
    from bitfleet.training.training import TrainingSettings, train

    source = JOINED_BY.join(data)
    are_photos = is_photo_folder(source)
    settings = TrainingSettings(epochs, minutes, flip=flip, seed=seed)
    settings = replace(
        settings, augmentation=augment.lower() if augment else "camera" if are_photos else "mix"
    )
    with claim_output(out, FileKind("a supernet"), inputs=[base], overwrite=overwrite) as output:
        start = load_supernet(base) if base else None
        own_fit = check_fit(fit) if fit else start.fit if start else "whole"
        # A bundled supernet is a starting point, whose classes are not the user's.
        kept = None if not base or forget or supernet_path(base).parent == BUNDLED else start
        if base and kept:
            source = with_earlier_data(source, kept, supernet_path(base))
        networks = networks_to_tune(start, pretrained, pretrained_size)
        if networks and are_photos and not (size or start):
            size = PHOTO_SIDE_WITH_TEACHER
        shape = (size, size, 3) if size else start.space.input_shape if start else None
        # Loading every size now decodes each photo once, and leaves them cached for search.
        sides = sorted({side for network in networks for side in network.sizes if are_photos})
        datasets = load_datasets(
            source, [shape, *((side, side, 3) for side in sides)], fit=own_fit, full=True
        )
        if kept:
            labels = with_new_labels(kept.labels, datasets[0].labels)
            datasets = [align_labels(dataset, labels) for dataset in datasets]
        dataset = datasets[0]
        print(*describe_dataset(dataset), sep="\n", flush=True)

        checkpoints = checkpoints_beside(output.path, sum(not network.is_slim for network in networks))
        if resumed := [path for path in checkpoints if path.exists()]:
            print(f"Resuming from {resumed[-1]}", file=sys.stderr)
        try:
            with training_progress() as report:
                if networks:
                    supernet = train_with_pretrained(
                        dataset, datasets[-1], networks, settings, start, checkpoints, report
                    )
                else:
                    supernet = train(dataset, settings, start, checkpoints[-1], report)
        except KeyboardInterrupt:
            saved = [path for path in checkpoints if path.exists()]
            outcome = f"The work is saved in {saved[-1]}: the same command resumes." if saved else ""
            print(f"Stopped. {outcome or 'No step had been taken.'}", file=sys.stderr)
            raise typer.Exit(INTERRUPTED) from None
        output.write(encode_supernet(supernet))
        for path in checkpoints:
            path.unlink(missing_ok=True)
    print(f"Wrote {out}", flush=True)
    print(*held_out_lines(supernet, dataset), sep="\n")
