"""`bitfleet devices`."""

from typing import Annotated

import typer


def devices_command(
    device: Annotated[
        str | None,
        typer.Argument(help="A catalogue name or a profile file, to see its figures and their sources."),
    ] = None,
    as_yaml: Annotated[
        bool, typer.Option("--yaml", help="Print the device as a file to start your own from.")
    ] = False,
) -> None:
    """List the device catalogue, or show one device."""
    from rich.console import Console

    from bitfleet.device_profiles import catalogue_names, load_profile
    from bitfleet.device_profiles.profile_file import profile_text
    from bitfleet.device_profiles.tables import figures_table, overview_table
    from bitfleet.errors import BitfleetError

    console = Console(markup=False, highlight=False, emoji=False)
    if device is None and as_yaml:
        raise BitfleetError("--yaml needs a device, as in: bitfleet devices raspberry-pi-4 --yaml")
    if device is None:
        console.print(overview_table(map(load_profile, catalogue_names())))
        console.print("\nEstimates were not timed with bitfleet; `bitfleet profile` measures a device.")
        console.print("`bitfleet devices NAME` gives the source of each figure.")
        return
    profile = load_profile(device)
    if as_yaml:
        typer.echo(profile_text(profile).encode(), nl=False)  # UTF-8 in any locale, as the reader needs
        return
    console.print(": ".join(filter(None, (profile.name, profile.description))))
    console.print(f"Kernels: {profile.kernels}. Latencies are {profile.latency_origin}.\n")
    console.print(figures_table(profile))
