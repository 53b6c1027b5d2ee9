"""`bitfleet report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bitfleet.errors import BitfleetError

MOST_STATE_BYTES = 2**26


def report_command(
    graph: Annotated[Path, typer.Argument(help="The adaptive .onnx or .tflite file that the device runs.")],
    state: Annotated[Path, typer.Argument(help="Its last state_next: raw float32 values, or a .npy file.")],
    out: Annotated[Path, typer.Option(help="The report to write, such as door-3.bfr.")],
    device: Annotated[str | None, typer.Option(help="The device's name. [default: that of --out]")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file of another kind.")] = False,
) -> None:
    """Convert an exported graph's state to the report that `status` and `reflux` read."""
    import struct

    from bitfleet.exporter import graph_state
    from bitfleet.model.report_file import encode_report, with_name
    from bitfleet.outputs import REPORT, claim_output

    with claim_output(out, REPORT, inputs=[graph, state], overwrite=overwrite) as file:
        values = _read_values(state)
        try:
            content = encode_report(with_name(graph_state.report(graph, values), out, device))
        except (struct.error, OverflowError) as error:
            raise BitfleetError(f"{state} is not a state of {graph}: a count is out of range") from error
        file.write(content)
    print(f"Wrote {out}")


def _read_values(state: Path) -> Any:
    import numpy as np

    try:
        is_npy = state.suffix.lower() == ".npy"
        values = np.lib.format.open_memmap(state, "r") if is_npy else np.memmap(state, "<f4", "r")
        with np.errstate(over="ignore"):  # what float32 cannot hold is refused as not finite
            return values.ravel()[: MOST_STATE_BYTES // 4].astype(np.float32, casting="same_kind")
    except OSError:
        raise
    except Exception as error:  # numpy's reader raises many kinds on a damaged header
        raise BitfleetError(f"{state} is cut short, or does not hold float32 values") from error
