"""Measuring, on source images, what a network needs in order to adapt."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bitfleet.errors import BitfleetError
from bitfleet.graphs.session import open_session
from bitfleet.method_reference.calibration import Measured, calibrate_rule
from bitfleet.method_reference.damping import MeasureCorrected, with_damping
from bitfleet.method_reference.tables import Floats
from bitfleet.ordinary.head import split_head
from bitfleet.ordinary.int8_network import Grid, Int8Network
from bitfleet.ordinary.model import OrdinaryModel
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.taps import choose_taps
from bitfleet.quantising import rounded_tensors
from bitfleet.runtime.calibration import labelled_frames, ready_for_lessons
from bitfleet.runtime.float_body import as_input, body_graph
from bitfleet.runtime.frames import Images
from bitfleet.runtime.heads import feature_space_of

# Of the source images' mean lead. Nine in ten real objects reach that share at sites with 10 and 38 classes.
LEAD_SHARE_DIVISOR, MOST_LEAD_SHARE = 6, 0.5


def calibrated_model(
    name: str,
    network: Network | Int8Network,
    class_names: Sequence[str],
    images: ArrayLike,
    labels: ArrayLike,
) -> OrdinaryModel:
    """`images` are uint8 [N, H, W, C], and `labels` their classes by number."""
    int8, network = (network, network.network) if isinstance(network, Int8Network) else (None, network)
    frames, labels = labelled_frames(images, labels, network.input_shape, network.classes)
    taps = choose_taps(network)
    widths = [network.shapes[tap][2] for tap in taps]
    measure = measuring(network, taps, rounded_tensors(int8) if int8 else None)
    tables = with_damping(calibrate_rule(measure, widths, frames, labels), measure, frames)
    # Rounded as the file will keep them, so that a model gives the same logits before and after saving.
    numbers: dict[str, Any] = {
        key: float(np.float32(each)) for key, each in vars(tables.recogniser).items() if np.ndim(each) == 0
    }
    tables = replace(tables, recogniser=replace(tables.recogniser, **numbers))
    model = OrdinaryModel(name, network, tuple(class_names), taps, tables, int8=int8)
    return _wary_of_strangers(ready_for_lessons(model, frames))


def _wary_of_strangers(model: OrdinaryModel) -> OrdinaryModel:
    """The more classes there are, the further one of them leads by chance for an unknown object."""
    share = min(math.log(len(model.labels) / 2) / LEAD_SHARE_DIVISOR, MOST_LEAD_SHARE)
    known = model.tables.recogniser
    least_lead = float(np.float32(max(known.least_lead, share * feature_space_of(model).lead)))
    return replace(model, tables=replace(model.tables, recogniser=replace(known, least_lead=least_lead)))


def measuring(
    network: Network, taps: Sequence[int], grids: Mapping[int, Grid] | None = None
) -> MeasureCorrected:
    """What the network makes of images: the moments of the tensors `taps`, and the logits."""
    body, weights, bias = split_head(network)
    centre = np.zeros(sum(body.shapes[tap][2] for tap in taps), "f")
    sessions = cache(
        lambda corrected: open_session(body_graph(body, taps, centre, corrected=corrected, grids=grids))
    )

    def measure(images: Images, mapping: tuple[Floats, Floats] | None = None) -> Measured:
        inputs = {"scale": mapping[0][None], "shift": mapping[1][None]} if mapping else {}
        rows = [sessions(bool(mapping)).run(None, inputs | {"image": as_input(image)}) for image in images]
        mean, variance, features = map(np.concatenate, zip(*rows, strict=True))
        logits = features @ weights.T + bias
        if not (np.isfinite(variance).all() and np.isfinite(logits).all()):
            raise BitfleetError("the network overflows on some images, so it cannot be calibrated")
        return Measured(mean, variance.clip(0), logits)

    return measure
