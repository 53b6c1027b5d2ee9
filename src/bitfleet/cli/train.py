"""`bitfleet train`."""

from pathlib import Path
from typing import Annotated

import typer


def train_command(
    data: Annotated[str, typer.Option(help="fashion-mnist, cifar10, or a folder.")],
    out: Annotated[Path, typer.Option(help="The supernet file to write (.bfs).")],
    minutes: Annotated[float | None, typer.Option(help="Fit the whole schedule into this time.")] = None,
    epochs: Annotated[float | None, typer.Option(help="Passes over the data; 30 without --minutes.")] = None,
    base: Annotated[
        str | None, typer.Option("--from", help="Fine-tune this supernet: a name or a file.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(min=8, max=512, help="Side that photos are resized to; 32 by default.")
    ] = None,
    augment: Annotated[str, typer.Option(help="mix (shifts, warps and tones), shift, or none.")] = "mix",
    flip: Annotated[bool, typer.Option(help="Mirror images; turn off for text, digits and arrows.")] = True,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Train a binary supernet. Run the same command again to resume."""
    from rich.console import Console
    from rich.progress import Progress

    from bitfleet.data import load_dataset
    from bitfleet.errors import BitfleetError
    from bitfleet.files import check_writable
    from bitfleet.model import load_supernet, save_supernet
    from bitfleet.supernet.training import Status, TrainingSettings, train

    settings = TrainingSettings(epochs, minutes, augment.lower(), flip, seed)
    if out.is_file() and not overwrite:
        raise BitfleetError(f"{out} exists; choose another --out, or pass --overwrite")
    check_writable(out)
    start = load_supernet(base) if base else None
    shape = (size, size, 3) if size else start.space.input_shape if start else None
    dataset = load_dataset(data, shape, full=True)
    checkpoint = out.with_name(out.name + ".checkpoint")
    console = Console(stderr=True, markup=False, highlight=False)
    if checkpoint.exists():
        console.print(f"Resuming from {checkpoint}")

    with Progress(console=console) as bar:
        task = bar.add_task("Training", total=1)
        accuracy, logged = 0.0, -1

        def show(status: Status) -> None:
            nonlocal accuracy, logged
            accuracy += (status.batch_accuracy - accuracy) * (0.02 if accuracy else 1)
            text = f"Epoch {status.epochs:.1f}, training accuracy {accuracy:.1%}"
            bar.update(task, completed=status.progress, description=text)
            if not console.is_terminal and int(status.progress * 50) > logged:  # a log file shows no bar
                logged = int(status.progress * 50)
                console.print(f"{status.progress:4.0%} {text}")

        supernet = train(dataset, settings, start, checkpoint, show)
    save_supernet(supernet, out)
    checkpoint.unlink(missing_ok=True)
    print(f"Wrote {out}")
