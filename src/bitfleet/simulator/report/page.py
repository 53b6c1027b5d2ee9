"""Fills the report's templates. Its size follows the number of groups, never that of devices."""

from pathlib import Path

import jinja2

from bitfleet.files import write_atomically
from bitfleet.simulator import wording
from bitfleet.simulator.device import Record
from bitfleet.simulator.fleet import Workspace
from bitfleet.simulator.report import scale, scenes
from bitfleet.simulator.rounds import STAGES

DETAILED_GROUPS = 30
DETAILED_ROUNDS = 10


def write_report(overview: Record, workspace: Workspace, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"words": wording, "scale": scale, "scenes": scenes}
    page = environment.get_template("report.html").render(
        overview,
        ranked=sorted(enumerate(overview["groups"]), key=lambda numbered: not numbered[1]["missed"]),
        first_stream=lambda index: workspace.groups[index].stream(1, workspace.dataset.test),
        detailed_groups=DETAILED_GROUPS,
        detailed_rounds=DETAILED_ROUNDS,
        stages=STAGES,
    )
    write_atomically(path, page.lstrip().encode(errors="replace"))
