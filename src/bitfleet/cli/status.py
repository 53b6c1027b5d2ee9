"""`bitfleet status`."""

from pathlib import Path
from typing import Annotated

import typer


def status_command(
    folder: Annotated[Path, typer.Argument(help="The folder of the devices' reports.")],
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="A model file, to name its classes; may be repeated. A fingerprint shows one model alone."
        ),
    ] = None,
    accuracy: Annotated[
        str, typer.Option(help="A device that is clearly below this needs attention.")
    ] = "70%",
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("status.html"),
    as_json: Annotated[bool, typer.Option("--json", help="Print every device's figures as JSON.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file of another kind.")] = False,
) -> None:
    """Judge each device by its newest report, and say what to do about those in trouble."""
    import json
    import re

    from bitfleet import families
    from bitfleet.config.units import FRACTION
    from bitfleet.fleet.inbox import read_reports
    from bitfleet.fleet.status import KnownModel, fleet_status
    from bitfleet.fleet.status.text import PAGE_TITLE, status_lines, status_page
    from bitfleet.outputs import FileKind, claim_output

    least_accuracy, known, only = FRACTION.parse(accuracy), {}, None
    for file in model or ():
        if re.fullmatch("[0-9a-fA-F]{8}", file) and not Path(file).exists():
            only = int(file, 16)
            continue
        loaded = families.load_model(file)
        known[families.fingerprint(loaded)] = KnownModel(Path(file).name, loaded.labels)
    kind = FileKind.marked_with("a status page", f"<title>{PAGE_TITLE}</title>".encode())
    with claim_output(out, kind, inputs=model or (), overwrite=overwrite) as page:
        status = fleet_status(read_reports(folder, only), known, least_accuracy)
        page.write(status_page(status, str(folder)))
    if as_json:
        print(json.dumps(status.as_json(), indent=1))
    else:
        print(*status_lines(status), f"\nWrote {out}", sep="\n")
