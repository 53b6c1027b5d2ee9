"""`bitfleet search`."""

from pathlib import Path
from typing import Annotated

import typer

from bitfleet.method_reference import DEFAULT_METHOD


def search_command(
    supernet: Annotated[str, typer.Option(help="A bundled name or a .bfs file.")],
    device: Annotated[str, typer.Option(help="A name from `bitfleet devices`, or a profile file.")],
    out: Annotated[Path, typer.Option(help="The model file to write, such as model.bfm.")],
    data: Annotated[
        str | None, typer.Option(help="A known name or a folder. [default: what the supernet was trained on]")
    ] = None,
    method: Annotated[str, typer.Option(help="The method that must fit beside the model.")] = DEFAULT_METHOD,
    latency: Annotated[str | None, typer.Option(help="Limit on the slowest frame, such as '2 ms'.")] = None,
    ram: Annotated[str | None, typer.Option(help="Limit on RAM while adapting, such as '256 KiB'.")] = None,
    flash: Annotated[str | None, typer.Option(help="Limit on the model file, such as '128 KiB'.")] = None,
    parameters: Annotated[str | None, typer.Option(help="Limit on parameters, such as 500k.")] = None,
    flops: Annotated[str | None, typer.Option(help="Limit on operations a prediction, such as 40M.")] = None,
    architecture: Annotated[
        str | None,
        typer.Option(help="Take this network without a search: its text, 'largest' or 'smallest'."),
    ] = None,
    simulations: Annotated[int, typer.Option(help="T: how many candidates to propose.")] = 500,
    runs: Annotated[int, typer.Option(help="K: batches of images that score each candidate.")] = 3,
    alpha: Annotated[float, typer.Option(help="The weight of accuracy in the reward.")] = 1.0,
    beta: Annotated[float, typer.Option(help="The weight of cost; 0 seeks accuracy alone.")] = 0.01,
    finalists: Annotated[int, typer.Option(help="How many leaders are scored again on all images.")] = 8,
    width_constraint: Annotated[bool, typer.Option(help="Widths never shrink with depth.")] = True,
    seed: Annotated[int, typer.Option(help="The same seed gives the same file.")] = 0,
    train_minutes: Annotated[
        float | None, typer.Option(help="Then train a binary winner on its own for so long. Needs torch.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is no model.")] = False,
) -> None:
    """Find the network that best fits a device, and write it as a model. Limits tighten the profile's."""
    from dataclasses import replace
    from functools import partial

    from bitfleet import families
    from bitfleet.cli.progress import progress_bar
    from bitfleet.data.description import too_few_to_judge
    from bitfleet.device_profiles import Budget, load_profile
    from bitfleet.model import load_supernet, supernet_path
    from bitfleet.outputs import MODEL, claim_output
    from bitfleet.search import Scorer, SearchSettings, check_architecture, check_budget, search, take
    from bitfleet.search.images import source_dataset
    from bitfleet.search.summary import accuracy_lines, cost_lines

    settings = SearchSettings(
        simulations, runs, alpha, beta, finalists=finalists, width_constraint=width_constraint
    )
    budget = Budget.from_options(latency=latency, ram=ram, flash=flash, parameters=parameters, flops=flops)
    profile, net, file = load_profile(device), load_supernet(supernet), supernet_path(supernet)

    # Refuse what cannot work before any image is read.
    allowed = replace(net, space=replace(net.space, monotonic=width_constraint))
    chosen = None if architecture is None else families.parse_architecture(allowed, architecture)
    if chosen:
        check_architecture(chosen, profile, budget, method)
    else:
        check_budget(allowed.space, profile, budget, method)

    with claim_output(out, MODEL, inputs=[file, device], overwrite=overwrite) as output:
        if train_minutes is not None:
            from bitfleet.cli.training_output import training_progress
            from bitfleet.search.own_training import trained_alone
            from bitfleet.training.training import TrainingSettings, training_split

            training = TrainingSettings.continuing(net.metadata, train_minutes, seed)
            whole = source_dataset(net, data, file, full=True)
            training_split(whole)
        scorer = Scorer(net, source_dataset(net, data, file), seed)
        if chosen:
            result = take(scorer, chosen, profile, budget, method)
        else:
            with progress_bar("Searching") as progress:
                result = search(scorer, profile, budget, method, settings, partial(progress, "Searching"))
        lines = cost_lines(result, profile)
        if train_minutes is not None:
            with training_progress() as report:
                result, outcome = trained_alone(result, scorer, whole, profile, method, training, report)
            lines.append(f"own training  {outcome}")
        output.write(families.encode_model(result.model))

    notes = *scorer.dataset.notes, *too_few_to_judge(scorer.dataset)
    among = "" if chosen else f", the best of {len(result.candidates):,} scored"
    print(f"Wrote {out} for {profile.name} with {method}{among}.")
    print(f"architecture  {result.model.architecture}")
    print(*lines, *accuracy_lines(result, scorer), *notes, sep="\n")
