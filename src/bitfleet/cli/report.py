"""`bitfleet report`."""

from pathlib import Path
from typing import Annotated

import typer

MOST_STATE_BYTES = 2**26


def report_command(
    graph: Annotated[Path, typer.Argument(help="The adaptive .onnx or .tflite file that the device runs.")],
    state: Annotated[Path, typer.Argument(help="Its last state_next: raw float32 values, or a .npy file.")],
    out: Annotated[Path, typer.Option(help="The report to write, such as door-3.bfr.")],
    device: Annotated[str | None, typer.Option(help="The device's name. [default: that of --out]")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file of another kind.")] = False,
) -> None:
    """Convert an exported graph's state to the report that `status` and `reflux` read."""
    import numpy as np

    from bitfleet.errors import BitfleetError
    from bitfleet.exporter import graph_state
    from bitfleet.model.report_file import encode_report, with_name
    from bitfleet.outputs import REPORT, claim_output

    with claim_output(out, REPORT, inputs=[graph, state], overwrite=overwrite) as file:
        try:
            is_npy = state.suffix.lower() == ".npy"
            values = np.load(state, mmap_mode="r") if is_npy else np.memmap(state, "<f4", "r")
            report = graph_state.report(graph, np.ravel(values)[: MOST_STATE_BYTES // 4])
        except (ValueError, EOFError) as error:
            raise BitfleetError(f"{state} does not hold float32 values: {error}") from error
        file.write(encode_report(with_name(report, out, device)))
    print(f"Wrote {out}")
