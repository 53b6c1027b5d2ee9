"""What a worker does with one model: a device's whole stream, its report, or a short trial."""

from dataclasses import dataclass

from bitfleet.search.images import divide
from bitfleet.simulator.device import Device
from bitfleet.simulator.engines import open_engine
from bitfleet.simulator.fleet_file import PAPER
from bitfleet.simulator.group import Group
from bitfleet.simulator.tally import ACCURACIES, AccuracyTally, Record
from bitfleet.simulator.verdicts import resource_misses
from bitfleet.simulator.workspace import Workspace


@dataclass(frozen=True)
class DeviceJob:
    key: str
    group: Group
    number: int
    model: bytes
    method: str


def run_device(workspace: Workspace, job: DeviceJob) -> tuple[Record, None]:
    """A device that is taught runs its stream twice, to show what the lessons add."""
    group, device = job.group, Device(job.group, job.number, job.model, job.method)
    stream = workspace.stream(group, job.number, device.engine.input_shape)
    if not group.settings.teach:
        return device.run(stream), None
    lessons = group.lesson_stream(job.number, workspace.images(group, device.engine.input_shape).learning)
    device.engine.look_at(lessons)
    untaught = device.run(stream)
    device = Device(group, job.number, job.model, job.method)
    device.engine.teach(lessons)
    record = device.run(stream) | {"untaught_accuracy": untaught["accuracy"]}
    if "accuracy" in record["timeline"]:
        record["timeline"]["untaught_accuracy"] = untaught["timeline"]["accuracy"]
    return record, None


@dataclass(frozen=True)
class ReportJob(DeviceJob):
    form: str  # of the reflux that reads it


def write_device_report(workspace: Workspace, job: ReportJob) -> tuple[Record, bytes | None]:
    """After a stream of images that score nothing: the report, and for the paper's form the adapter."""
    group, device = job.group, Device(job.group, job.number, job.model, job.method)
    shape = device.engine.input_shape
    device.run(
        group.stream(job.number, workspace.images(group, shape).learning, workspace.unknown(group, shape))
    )
    report = device.engine.report(group.name, job.number)
    return {"report": report.hex()}, device.engine.teacher() if job.form == PAPER else None


@dataclass(frozen=True)
class TrialJob:
    key: str
    group: Group
    model: bytes
    method: str


def try_on_held_out(workspace: Workspace, job: TrialJob) -> tuple[Record, None]:
    """How a typical unit does under the group's conditions, clock and faults included."""
    group, device = job.group, Device(job.group, None, job.model, job.method)
    images = divide(workspace.datasets[workspace.camera_shape]).scoring
    record = device.run(group.trial_stream(images, workspace.unknown(group, device.engine.input_shape)))
    return {"accuracy": record["accuracy"], "missed": resource_misses(group, record)}, None


def try_on_test(workspace: Workspace, job: TrialJob) -> tuple[Record, None]:
    """Accuracy with and without adapting, on clean frames and on the group's own, with none dropped."""
    group = job.group
    record: Record = {series: {} for series in ACCURACIES}
    for condition in ("clean", "shifted"):
        engine = open_engine(job.model, job.method, group.profile, group.budget)
        if condition == "shifted" and group.is_halved:
            stream = workspace.stream(group, 1, engine.input_shape)
        else:
            images = workspace.datasets[workspace.camera_shape].test
            unknown = workspace.unknown(group, engine.input_shape)
            stream = group.trial_stream(images, unknown, clean=condition == "clean")
        tally = AccuracyTally(stream.frames, [condition] * len(stream.domains))
        for chunk in engine.fitted_chunks(stream):
            tally.add(chunk, engine.run(chunk.images).classes, engine.predict_unadapted(chunk.images))
        for series in ACCURACIES:
            record[series][condition] = tally.totals()[series]
    return record, None
