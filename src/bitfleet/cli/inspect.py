"""`bitfleet inspect`."""

from typing import Annotated

import typer


def inspect_command(
    file: Annotated[
        str, typer.Argument(help="A model, supernet, state, report or export, or a bundled supernet's name.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check a file and show what it holds; for a model, also its RAM by method and kernels."""
    import json

    from bitfleet.cli.description import as_lines, describe

    facts = describe(file)
    print(json.dumps(facts, indent=2) if as_json else "\n".join(as_lines(facts)))
