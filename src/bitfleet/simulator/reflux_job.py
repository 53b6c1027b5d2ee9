"""One group's reflux, through the call that `bitfleet reflux` makes. It runs on the client's machine."""

from dataclasses import dataclass
from pathlib import Path

from bitfleet import families
from bitfleet.data import align_labels, load_dataset
from bitfleet.files import StrPath
from bitfleet.model import Supernet, save_supernet
from bitfleet.model.model_file import load_model
from bitfleet.model.report_file import decode_report
from bitfleet.simulator.tally import DECIMALS, Record
from bitfleet.simulator.workspace import Workspace


@dataclass(frozen=True)
class RefluxJob:
    key: str
    supernet: Supernet
    model: bytes
    data: StrPath  # a worker holds only a sample of the training images
    form: str
    steps: int
    seed: int
    reports: list[bytes]
    teachers: list[bytes]
    students: list[str]
    supernet_out: Path | None


def run_reflux(_: Workspace, job: RefluxJob) -> tuple[Record, bytes | None]:
    """What happened, and the next model if the update was kept."""
    from bitfleet.fleet.reflux import RefluxSettings, reflux

    model = families.load_model(job.model)
    result = reflux(
        job.supernet,
        model,
        [decode_report(report) for report in job.reports],
        align_labels(
            load_dataset(job.data, model.architecture.input_shape, fit=job.supernet.fit), model.labels
        ),
        RefluxSettings(steps=job.steps, form=job.form, seed=job.seed),
        teachers=[load_model(teacher) for teacher in job.teachers],
        students=[job.supernet.space.parse(student) for student in job.students],
    )
    if result.kept and result.supernet and job.supernet_out:
        save_supernet(result.supernet, job.supernet_out)
    record = {
        "kept": bool(result.kept),
        "reason": result.reason,
        "conditions": [", ".join(clone.causes) for clone in result.clones],
        "images": result.images,
    } | {
        name: {
            "clean": round(scores.clean, DECIMALS),
            "cloned": scores.cloned and round(scores.cloned, DECIMALS),
        }
        for name, scores in (("before", result.before), ("after", result.after))
    }
    return record, families.encode_model(result.model) if result.kept else None
