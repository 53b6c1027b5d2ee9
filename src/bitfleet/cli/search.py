"""`bitfleet search`."""

from pathlib import Path
from typing import Annotated

import typer


def search_command(
    supernet: Annotated[str, typer.Option(help="A bundled name or a .bfs file.")],
    device: Annotated[str, typer.Option(help="A name from `bitfleet devices`, or a profile file.")],
    out: Annotated[Path, typer.Option(help="The model file to write, such as model.bfm.")],
    data: Annotated[
        str | None, typer.Option(help="A known name or a folder. [default: what the supernet was trained on]")
    ] = None,
    method: Annotated[str, typer.Option(help="The method that must fit beside the model.")] = "prior-norm",
    latency: Annotated[str | None, typer.Option(help="Limit on the slowest frame, such as '2 ms'.")] = None,
    ram: Annotated[str | None, typer.Option(help="Limit on RAM while adapting, such as '256 KiB'.")] = None,
    flash: Annotated[str | None, typer.Option(help="Limit on the model file, such as '128 KiB'.")] = None,
    parameters: Annotated[str | None, typer.Option(help="Limit on parameters, such as 500k.")] = None,
    flops: Annotated[str | None, typer.Option(help="Limit on operations a prediction, such as 40M.")] = None,
    architecture: Annotated[
        str | None,
        typer.Option(help="Take this subnet without a search: its text, 'largest' or 'smallest'."),
    ] = None,
    simulations: Annotated[int, typer.Option(help="T: how many candidates to propose.")] = 500,
    runs: Annotated[int, typer.Option(help="K: batches of images that score each candidate.")] = 3,
    alpha: Annotated[float, typer.Option(help="The weight of accuracy in the reward.")] = 1.0,
    beta: Annotated[float, typer.Option(help="The weight of cost; 0 seeks accuracy alone.")] = 0.05,
    finalists: Annotated[int, typer.Option(help="How many leaders are scored again on all images.")] = 8,
    width_constraint: Annotated[bool, typer.Option(help="Widths never shrink with depth.")] = True,
    seed: Annotated[int, typer.Option(help="The same seed gives the same file.")] = 0,
) -> None:
    """Find the subnet that best fits a device, and write it as a model. Limits tighten the profile's."""
    from dataclasses import replace

    from rich.console import Console
    from rich.progress import Progress

    from bitfleet.device_profiles import Budget, load_profile
    from bitfleet.errors import BitfleetError
    from bitfleet.files import check_writable
    from bitfleet.model import load_supernet, supernet_path
    from bitfleet.model.model_file import save_model
    from bitfleet.search import Scorer, SearchSettings, check_architecture, check_budget, search, take
    from bitfleet.search.images import source_dataset
    from bitfleet.search.summary import accuracy_line, cost_lines

    settings = SearchSettings(
        simulations, runs, alpha, beta, finalists=finalists, width_constraint=width_constraint
    )
    budget = Budget.from_options(latency=latency, ram=ram, flash=flash, parameters=parameters, flops=flops)
    profile = load_profile(device)
    net = load_supernet(supernet)
    inputs = [supernet_path(supernet), Path(device)]
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise BitfleetError(f"--out {out} would replace an input; name a new file, such as model.bfm")

    # Refuse what cannot work before any image is read.
    space = replace(net.space, monotonic=width_constraint)
    chosen = None if architecture is None else space.parse(architecture)
    if chosen:
        check_architecture(chosen, profile, budget, method)
    else:
        check_budget(space, profile, budget, method)
    check_writable(out)

    scorer = Scorer(net, source_dataset(net, data), seed)
    if chosen:
        result = take(scorer, chosen, profile, budget, method)
    else:
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Searching")
            result = search(
                scorer,
                profile,
                budget,
                method,
                settings,
                lambda done, total: bar.update(task, completed=done, total=total),
            )
    save_model(result.model, out)

    among = "" if chosen else f", the best of {len(result.candidates):,} scored"
    print(f"Wrote {out} for {profile.name} with {method}{among}.")
    print(f"architecture  {result.model.architecture}")
    print(accuracy_line(result.accuracy, scorer.images), *cost_lines(result, profile), sep="\n")
