import numpy as np
import pytest

from bitfleet.data import Split
from bitfleet.device_profiles import load_profile
from bitfleet.simulator.fleet_file import GroupSettings
from bitfleet.simulator.group import Group
from bitfleet.simulator.moments import worst_moment
from bitfleet.simulator.tally import LOST, UNSERVED, AccuracyTally
from bitfleet.simulator.wording import domain, when

LABELS = ("cat", "dog", "fox", "owl")
IMAGES = Split(np.zeros((40, 8, 8, 1), np.uint8), np.arange(40) % 4)
HEAT = {"throttling": {"slowdown": 2, "after": "20 s"}}


def moment_of(part, answer=None, order="shuffled", faults=None, source_is_right=False):
    """In 8 parts of 25 frames, the device is right but in `part`, and the unadapted model never."""
    stream = {"corruptions": ["contrast", "brightness"], "frames": 200, "order": order}
    settings = GroupSettings(name="a", profile="pixel-1", stream=stream, faults=faults or {})
    group = Group(settings, load_profile("pixel-1"), 0, dict.fromkeys(LABELS, 10))
    frames = group.stream(1, IMAGES)
    chunk = frames.take(np.arange(200))
    wrong = (chunk.labels + 1) % 4
    adapted = np.where(chunk.frames // 25 == part, wrong if answer is None else answer, chunk.labels)
    tally = AccuracyTally(200, [each.corruption for each in frames.domains])
    tally.add(chunk, adapted, chunk.labels if source_is_right else wrong)
    return worst_moment(tally, frames, group, 1, LABELS)


@pytest.mark.parametrize(
    ("part", "circumstances", "cause"),
    [
        (2, {}, "domain"),
        (4, {}, "change"),
        (2, {"answer": LOST}, "reboot"),
        (2, {"answer": UNSERVED, "faults": HEAT}, "drops"),
        (6, {"answer": UNSERVED, "faults": HEAT}, "throttling"),
        (2, {"source_is_right": True}, "adapting"),
        (2, {"order": "class-runs"}, "class"),
        (2, {"faults": {"reboots": {"every": "5 s"}}}, "forgetting"),
        (2, {"faults": {"reboots": {"every": "5 s", "state": "saved"}}}, "domain"),
    ],
)
def test_the_worst_moment_is_found_with_its_cause(part, circumstances, cause):
    moment = moment_of(part, **circumstances)
    assert (moment["cause"], moment["accuracy"], moment["start_seconds"]) == (cause, 0, 5 * part)
    assert moment["domain"] == ("contrast 5" if part < 4 else "brightness 5")
    if cause == "class":
        assert LABELS.index(moment["taken_for"]) == (LABELS.index(moment["label"]) + 1) % 4


def test_times_and_domains_read_as_words():
    assert when({"start_seconds": 0, "end_seconds": 119.8}) == "the start to 2 min"
    assert when({"start_seconds": 0.25, "end_seconds": 5400}) == "250 ms to 1 h 30 min"
    assert domain("fog 1 + motion_blur 4") == "motion blur at severity 4"
