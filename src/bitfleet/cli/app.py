"""The `bitfleet` and `simulate` commands."""

import importlib
import io
import os
import sys
from typing import Annotated

import typer

from bitfleet import __version__
from bitfleet.errors import BitfleetError

COMMANDS = (
    "simulate",
    "train",
    "import",
    "search",
    "run",
    "live",
    "teach",
    "export",
    "report",
    "status",
    "reflux",
    "profile",
    "evaluate",
    "bench",
    "devices",
    "inspect",
)
EXTRAS = {
    "torch": "train",
    "timm": "pretrained",
    "huggingface_hub": "pretrained",
    "av": "video",
    "distributed": "dask",
    "dask": "dask",
    "ziglang": "remote",
}
ONLY_WITH_WHEELS = ("onnx", "onnxruntime", "ai_edge_litert", "cryptography")


def _new_app() -> typer.Typer:
    # Plain help, because importing rich would double the time to answer.
    return typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _add_command(application: typer.Typer, name: str) -> None:
    module = importlib.import_module(f"bitfleet.cli.{name}")
    application.command(name, cls=getattr(module, "Command", None))(getattr(module, f"{name}_command"))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"bitfleet {__version__}")
        raise typer.Exit


app = _new_app()


@app.callback(no_args_is_help=True)
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Search, adapt and ship image classifiers for a fleet of small devices."""


for _name in COMMANDS:
    _add_command(app, _name)


def _run(application: typer.Typer) -> None:
    # Our matrices are small and the work is spread over processes, so BLAS threads only contend.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most letters
    try:
        application()
    except BitfleetError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except UnicodeEncodeError as error:
        message = f"this system's {error.encoding} cannot spell {error.object!r}; set PYTHONUTF8=1"
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package in EXTRAS:
            message = f"this needs {package}. In bitfleet's folder, run: pip install '.[{EXTRAS[package]}]'"
        elif package in ONLY_WITH_WHEELS:
            message = f"this needs {package}, which is not installed, and has no build for some platforms"
        else:
            raise
    else:
        return
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    _run(app)


def simulate_main() -> None:
    application = _new_app()
    _add_command(application, "simulate")
    _run(application)
