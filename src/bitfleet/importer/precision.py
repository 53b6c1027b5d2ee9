"""Whether an imported network can run in int8, and keep its accuracy there."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from bitfleet.data import Split
from bitfleet.graphs.replay import plain_logits
from bitfleet.method_reference import UNADAPTED
from bitfleet.ordinary.int8_network import Int8Network, lacking
from bitfleet.ordinary.model import OrdinaryModel
from bitfleet.ordinary.network import Network
from bitfleet.quantising.quantiser import MOST_IMAGES, quantise
from bitfleet.runtime import Runtime

MOST_LOSS = 0.01
_SIGNIFICANT = 2  # standard errors


def int8_model(
    network: Network,
    calibrated: Callable[[Int8Network], OrdinaryModel],
    calibration: Split,
    checked: Split,
    say: Callable[[str], None],
) -> OrdinaryModel | None:
    """None, with the reason said, if the network must stay float."""
    if lack := lacking(network):
        reason = f"it has {lack}, which the int8 engine lacks"
    else:
        # The checked images come first, and should not have set the ranges that they judge.
        model = calibrated(quantise(network, calibration.images[-MOST_IMAGES:]))
        loss = accuracy_loss(plain_logits(network)(checked.images / np.float32(255)), model, checked)
        if loss <= MOST_LOSS:
            return model
        reason = f"int8 would cost it {100 * loss:.1f} points of accuracy"
    say(f"The model stays float, because {reason}. It runs in ONNX Runtime, and so on no microcontroller.")
    return None


def accuracy_loss(float_logits: np.ndarray, int8: OrdinaryModel, checked: Split) -> float:
    """What rounding costs, as a share of the images.

    On a few hundred photos the counted loss is mostly luck: of the close calls that flip, some turn right.
    So this is the loss that the float network's probabilities expect, unless the count clearly exceeds it.
    """
    before, after = float_logits.argmax(1), Runtime(int8, UNADAPTED).predict(checked.images).argmax(1)
    chances, rows = softmax(float_logits, axis=1), np.arange(len(checked))
    expected = float(np.mean(chances[rows, before] - chances[rows, after]))
    changes = (before == checked.labels).astype(int) - (after == checked.labels)
    is_clear = changes.sum() >= _SIGNIFICANT * math.sqrt(np.abs(changes).sum())
    return max(expected, float(changes.mean())) if is_clear else expected
