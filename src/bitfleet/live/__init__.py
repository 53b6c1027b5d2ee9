"""`bitfleet live`: the web export's page, served from this computer."""

from pathlib import Path

from bitfleet.exporter.web_export import web_files
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model_files import load_model

STARTER = Path(__file__).with_name("starter.bfm")


def site_files(model: Path | None, method: str | None) -> dict[str, bytes]:
    """Without a `model`, the bundled one, which knows no class."""
    return web_files(load_model(model or STARTER), method or DEFAULT_METHOD, (model or STARTER).stem)
