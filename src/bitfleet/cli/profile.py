"""`bitfleet profile`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

LEAST_SECONDS_FOR_ORDINARY = 2  # opening their graphs alone takes longer


def profile_command(
    out: Annotated[Path, typer.Option(help="The profile to write. It is replaced only on success.")],
    serial: Annotated[str | None, typer.Argument(help="After --adb: which of several devices.")] = None,
    ssh: Annotated[
        str | None, typer.Option(metavar="HOST", help="A Linux board, as in pi@board.local.")
    ] = None,
    adb: Annotated[bool, typer.Option("--adb", help="An Android device.")] = False,
    serial_log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read what the C export's probe printed.")
    ] = None,
    ssh_config: Annotated[Path | None, typer.Option(metavar="FILE", help="Passed to ssh as -F.")] = None,
    like: Annotated[
        str | None,
        typer.Option(metavar="DEVICE", help="Take budget, power and any unreported sizes from this profile."),
    ] = None,
    supernet: Annotated[
        str | None, typer.Option(help="Time this supernet's subnets, not those of the bundled ones.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.001, max=3600, help="How long to repeat the timings.")] = 45,
    seed: Annotated[int, typer.Option(help="Picks the subnets.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace whatever is at --out.")] = False,
) -> None:
    """Measure this machine or a board, and write a profile for search and simulate."""
    import sys
    from importlib.util import find_spec

    from rich.console import Console

    from bitfleet.device_profiles import boards, load_profile
    from bitfleet.device_profiles.int8_profiler import make_int8_plan
    from bitfleet.device_profiles.ordinary_profiler import with_borrowed_rates, with_measured_rates
    from bitfleet.device_profiles.probe_log import parse_log, read_log_file
    from bitfleet.device_profiles.probe_plan import BUNDLED_SPACES, ProbePlan, make_plan
    from bitfleet.device_profiles.profile_file import MEASURED_PROFILE, checked_text
    from bitfleet.device_profiles.profiler import local_facts, profile_from_log
    from bitfleet.device_profiles.tables import checks_table, describe_result
    from bitfleet.errors import BitfleetError
    from bitfleet.model import load_supernet
    from bitfleet.outputs import claim_output

    if (ssh is not None) + adb + (serial_log is not None) > 1:
        raise BitfleetError("give only one of --ssh, --adb and --serial-log")
    if serial is not None and not adb:
        raise BitfleetError(f"{serial!r} needs --ssh or --adb before it")
    model_device = load_profile(like) if like else None
    spaces = [load_supernet(supernet).space] if supernet else BUNDLED_SPACES
    plan: ProbePlan = [*make_plan(spaces, seed), *make_int8_plan(seed, for_a_board=True)]
    milliseconds = round(1000 * seconds)

    def say(message: str) -> None:
        print(message, file=sys.stderr)

    inputs = [serial_log, like, supernet, ssh_config]
    with claim_output(out, MEASURED_PROFILE, inputs=inputs, overwrite=overwrite) as output:
        if serial_log:
            how, log = "from a serial log", read_log_file(serial_log)
        else:
            if ssh is not None:
                how, lines = "over ssh", boards.probe_over_ssh(ssh, plan, milliseconds, say, ssh_config)
            elif adb:
                how, lines = "over adb", boards.probe_over_adb(serial, plan, milliseconds, say)
            else:
                how, lines = "on the device itself", boards.probe_here(plan, milliseconds)
            log = parse_log(list(_with_progress(lines, seconds)), "the probe's output")
            if ssh is None and not adb:
                log.facts += local_facts()
        profile, checks = profile_from_log(log, out.stem[:100], how, model_device)
        is_here = ssh is None and not adb and serial_log is None
        if is_here and seconds >= LEAST_SECONDS_FOR_ORDINARY and all(map(find_spec, ("onnx", "onnxruntime"))):
            say(f"Timing float networks for about {seconds:g} s.")
            profile, ordinary_line = with_measured_rates(profile, seconds / 2, seed)
        else:
            profile, ordinary_line = with_borrowed_rates(profile, model_device)
        output.write(checked_text(profile))
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(describe_result(profile, log.damaged_lines), end="\n\n")
    console.print(checks_table(checks))
    console.print(f"\n{ordinary_line}")
    console.print(f"\nWrote {out}")


def _with_progress(lines: Iterable[str], seconds: float) -> Iterator[str]:
    """The bar starts with the first line, so that it never covers a prompt from ssh."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    progress = Progress(console=console, transient=True, auto_refresh=False, disable=not console.is_terminal)
    task = progress.add_task("Timing", total=seconds, start=False)
    try:
        for count, line in enumerate(lines):
            if count == 0:
                console.print(f"Timing networks for about {seconds:g} s.", highlight=False)
                progress.start()
                progress.start_task(task)
            progress.update(task, completed=progress.tasks[0].elapsed, refresh=count % 100 == 0)
            yield line
    finally:
        progress.stop()
