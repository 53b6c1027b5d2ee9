"""`bitfleet reflux`."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_MINUTES = 4.0


def reflux_command(
    model: Annotated[Path, typer.Option(help="The model that the devices run.")],
    out: Annotated[Path, typer.Option(help="The next model. The next supernet goes beside it, as .bfs.")],
    reports: Annotated[Path | None, typer.Option(help="The folder of the devices' reports.")] = None,
    supernet: Annotated[
        str | None,
        typer.Option(help="What the model came from: a name or a file. An imported model has none."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="A known name or a folder. [default: what it was trained on]")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Fit the job into about this time. [default: 4]")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Train this many steps instead, repeatably.")] = None,
    frames: Annotated[
        Path | None,
        typer.Option(help="Frames from the field, with or without labels: a folder or video."),
    ] = None,
    form: Annotated[
        str, typer.Option(help="cloned; control, which needs no reports; or paper, which needs --states.")
    ] = "cloned",
    states: Annotated[
        Path | None, typer.Option(help="A folder of states that the method lora saved.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")] = False,
) -> None:
    """Clone the conditions in the devices' reports, and train the next model for them."""
    from bitfleet import families
    from bitfleet.cli.progress import progress_bar
    from bitfleet.data import load_dataset
    from bitfleet.data.training_record import own_data
    from bitfleet.errors import BitfleetError
    from bitfleet.fleet.inbox import read_reports
    from bitfleet.fleet.reflux import RefluxSettings, reflux
    from bitfleet.fleet.reflux.frames import label_frames, labeller
    from bitfleet.fleet.reflux.site import labelled_frames
    from bitfleet.fleet.reflux.teachers import read_teachers
    from bitfleet.fleet.reflux.text import reflux_lines
    from bitfleet.fleet.status.text import left_out_lines
    from bitfleet.model import load_supernet, supernet_path
    from bitfleet.model.supernet_file import encode_supernet
    from bitfleet.outputs import MODEL, FileKind, claim_outputs
    from bitfleet.page.figures import plural

    minutes = DEFAULT_MINUTES if minutes is None and steps is None else minutes
    settings = RefluxSettings(minutes, steps, form.lower(), seed)
    if settings.form == "cloned" and reports is None and frames is None:
        raise BitfleetError("give --reports, the folder of the reports that the devices wrote, or --frames")
    if (settings.form == "paper") != (states is not None):
        raise BitfleetError("--form paper and --states go together")
    if out.suffix.lower() == ".bfs":
        raise BitfleetError(
            f"--out names the next model, such as {out.with_suffix('.bfm')}, and not a supernet"
        )
    first = families.load_model(model)
    net = load_supernet(supernet) if supernet else None
    net_path = supernet_path(supernet) if supernet else None
    if not (data := data or own_data((net or first).metadata, net_path or model)):
        raise BitfleetError("give --data, the images that the model was trained on")
    received = []
    if reports and settings.form == "cloned":
        inbox = read_reports(reports, families.fingerprint(first))
        received = inbox.reports
        print(f"Reports from {plural(len(received), 'device')}.", *left_out_lines(inbox.left_out), sep="\n")
    teachers = read_teachers(states, first) if states else []

    next_supernet = out.with_suffix(".bfs")
    kinds = {out: MODEL, next_supernet: FileKind("a supernet")} if net else {out: MODEL}
    with claim_outputs(kinds, inputs=[model, net_path], overwrite=overwrite) as write:
        dataset = load_dataset(data, first.architecture.input_shape, fit=first.fit, full=True)
        with progress_bar("Labelling frames" if frames else "Starting") as progress:
            site = labelled_frames(frames, first) if frames else None
            guessed = (
                label_frames(frames, first, labeller(first, net, dataset)) if frames and not site else None
            )
            result = reflux(
                net,
                first,
                received,
                dataset,
                settings,
                lambda stage, share: progress(stage, share, 1),
                frames=guessed,
                site=site,
                teachers=teachers,
            )
        earlier = [path for path in kinds if path.expanduser().exists() and path.expanduser().stat().st_size]
        if result.kept or not earlier:
            contents = {next_supernet: encode_supernet(result.supernet)} if result.supernet else {}
            write({out: families.encode_model(result.model), **contents})
    print(*reflux_lines(result, first), sep="\n")
    if result.kept or not earlier:
        print(f"Wrote {' and '.join(map(str, kinds))}" + ("" if result.kept else ", unchanged"))
    else:
        print(f"Nothing was learned, so nothing replaces {' and '.join(map(str, earlier))}.")
