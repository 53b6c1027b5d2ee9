"""`prior-norm` in plain numpy: the reference that the C library, torch and the graphs are checked against.

A network calls `correction` once it has the first adapted tensor, maps every adapted tensor x to
(x - shift) / stretch in whitened units, and then calls `learn`. docs/methods.md gives the reasons.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import Floats, Moments, RuleTables, log_variance


@dataclass(eq=False)
class State:
    """All float32. K is the number of conditions, D the signature's size, L the last tensor's width."""

    centre: Floats  # [K, D]: the mean signature
    drift: Floats  # [K, D]: how the latest signatures differ from it
    recent: Floats  # [K]: the share of the last few frames
    use: Floats  # [K]: the share of the last few hundred
    worth: Floats  # [K]: the highest `use`, fading as others rise
    frames: Floats  # [K]: the sum of the frames' weights
    shift: Floats  # [K, C]
    stretch: Floats  # [K, C]
    size: Floats  # [K]: of the shift and the stretch together
    shares: Floats  # [K, classes]: of the predictions
    change: Floats  # [K, 2]: mean square from one frame to the next, in the logits and in the last tensor
    scene: Floats  # [C]: the means of the last new scene
    backdrop: Floats  # [C]: the means of the last scene that stood still
    last_logits: Floats  # [classes]: of the last frame that was learned from, less their mean
    last_means: Floats  # [L]: likewise

    @classmethod
    def start(cls, tables: RuleTables) -> "State":
        count, (classes, channels) = RULE.CONDITIONS, tables.class_mean.shape
        signature = (count, RULE.SIGNATURE)
        shapes = [
            signature,
            signature,
            count,
            count,
            count,
            count,
            (count, channels),
            (count, channels),
            count,
        ]
        shapes += [(count, classes), (count, 2), channels, channels, classes, tables.widths[-1]]
        state = cls(*(np.zeros(shape, np.float32) for shape in shapes))
        state.centre[1:] = RULE.UNUSED_CENTRE
        state.recent[0] = state.stretch[:] = 1
        state.shares[:] = tables.recogniser.class_shares
        return state

    def arrays(self) -> dict[str, Floats]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Verdict(NamedTuple):
    """What `learn` made of a frame."""

    top: int
    recognised: bool
    sure: bool
    weight: float  # 0 to 1; from 0.5 the frame counts as distinct
    condition: int
    opened: bool  # the condition is new with this frame


def ramp(value: Any, none: float, full: float) -> Any:
    return np.clip((value - none) / (full - none), 0, 1)


def signature_of(tables: RuleTables, frame: Moments) -> Floats:
    """Reads the first tensor alone. Wild images are drawn in, to a mean square below 2."""
    known, width = tables.recogniser, tables.widths[0]
    inputs = np.concatenate([log_variance(frame.variance[..., :width]), frame.mean[..., :width]], -1)
    signature = inputs @ known.signature_axes.T + known.signature_offset
    return signature / np.sqrt(((signature**2).mean(-1, keepdims=True) + 1) / 2)


def nearest_condition(state: State, signature: Floats) -> int:
    distances = ((signature - state.centre) ** 2).mean(1)
    return int(np.argmin(distances - RULE.RECENT_BONUS * np.log(state.recent + RULE.RECENT_FLOOR)))


def variety(tables: RuleTables, state: State, k: int) -> float:
    """0 if frames differ from each other as those of one class, or of none, do; 1 for mixed classes."""
    low, high = tables.recogniser.one_class_variety, tables.recogniser.all_classes_variety
    found = state.change[k, 0] / (state.change[k, 1] + RULE.VARIANCE_FLOOR)
    return float(ramp((found - low) / (high - low), RULE.ONE_CLASS, RULE.ALL_CLASSES))


def trust(tables: RuleTables, state: State, k: int, rate: float) -> float:
    """The share of a condition's shift to undo: none that chance, the class mix or routing explains."""
    imbalance = ((state.shares[k] - tables.recogniser.class_shares) ** 2) @ tables.class_distances
    imbalance *= RULE.IMBALANCE_WEIGHT * (1 - RULE.IMBALANCE_RELIEF * variety(tables, state, k))
    chance = max(rate / 2, RULE.CHANCE / (state.frames[k] + 1))
    # Frames that were sorted by their signature differ from the rest in their moments too, shift or no shift.
    selection = RULE.SELECTION_WEIGHT * ((state.centre[k] - state.recent @ state.centre) ** 2).mean()
    explained = RULE.TOLERATED_SHIFT + chance + imbalance + selection
    beyond = 2 * (1 - explained / max(state.size[k], explained))
    return float(min(beyond, 1) * ramp(state.frames[k], RULE.LEAST_FRAMES, 2 * RULE.LEAST_FRAMES))


def correction(
    tables: RuleTables, state: State, signature: Floats, rate: float = RULE.RATE, most: float = 1
) -> tuple[Floats, Floats]:
    """The shift and stretch [C] to undo in a frame with this signature: at `most` that share of all."""
    k = nearest_condition(state, signature)
    centre, mixed = state.centre[k], variety(tables, state, k)
    strength = (centre**2).mean()
    # The source's centre is 0, so a frame that lies nearer to that keeps the source's statistics.
    along = ((signature * centre).mean() + RULE.FIT_FLOOR) / (strength + RULE.FIT_FLOOR)
    fit = float(ramp(along, RULE.FIT_NONE, RULE.FIT_FULL))
    # Without mixed classes, only a strong change in the signature shows that the camera is the cause.
    evidence = max(mixed, float(ramp(strength, RULE.MILD_CONDITION, RULE.STRONG_CONDITION)))
    share = most * trust(tables, state, k, rate) * evidence * fit
    return share * (1 - RULE.CAUTION * (1 - mixed)) * state.shift[k], 1 + share * (state.stretch[k] - 1)


def presence(tables: RuleTables, frame: Moments) -> NDArray[Any]:
    """The log odds that the frame shows something, and not an empty scene."""
    return log_variance(frame.variance) @ tables.recogniser.presence_weights + tables.recogniser.presence_bias


def learn(
    tables: RuleTables, state: State, frame: Moments, logits: Floats, rate: float = RULE.RATE
) -> Verdict:
    """Updates the state from a frame's whitened moments, each measured before its own tensor was mapped."""
    known, present, top = tables.recogniser, presence(tables, frame), int(logits.argmax())
    logits, signature = logits - logits.mean(), signature_of(tables, frame)
    weight = float(ramp(present, 0, RULE.SURE_PRESENCE) * _novelty(tables, state, frame.mean))
    k = nearest_condition(state, signature)
    k, opened = _open_if_needed(state, k, signature, weight)
    _follow_use(state, k, weight)

    state.frames[k] = min(state.frames[k] + weight, RULE.MOST_FRAMES)
    # A plain mean for the centre. The moments forget faster at first, as the early ones were measured
    # behind tensors that had not adapted yet.
    state.centre[k] += weight * max(rate, 1 / (state.frames[k] + 1 - weight)) * (signature - state.centre[k])
    step = weight * max(rate, 2 / (state.frames[k] + 2 - weight))
    state.shares[k] += step * ((np.arange(len(logits)) == top) - state.shares[k])
    _follow_moments(tables, state, k, frame, top, step)
    _follow_change(tables, state, k, frame.mean, logits, step, weight)

    margin = logits[top] - np.delete(logits, top).max(initial=logits.min())
    recognised = bool(present > 0 and logits[top] >= known.least_lead)
    return Verdict(top, recognised, bool(margin >= known.sure_margin), weight, k, opened)


def _novelty(tables: RuleTables, state: State, means: Floats) -> float:
    """0 for the last scene or the standing backdrop, so that each counts once; 1 for anything new."""
    from_scene, from_backdrop = (
        float(ramp(((means - seen) ** 2 * tables.channel_weights).mean(), RULE.SAME_SCENE, RULE.NEW_SCENE))
        for seen in (state.scene, state.backdrop)
    )
    state.scene += from_scene * (means - state.scene)
    state.backdrop += (1 - from_scene) * (means - state.backdrop)
    return min(from_scene, from_backdrop)


def _open_if_needed(state: State, k: int, signature: Floats, weight: float) -> tuple[int, bool]:
    """A copy of condition k replaces the least worthy one if the camera has drifted, or the frame is far."""
    offset = signature - state.centre[k]
    state.drift[k] += weight * RULE.DRIFT_RATE * (offset - state.drift[k])
    spare = int(np.argmin(state.worth + 2 * (np.arange(RULE.CONDITIONS) == k)))
    drifted = (state.drift[k] ** 2).mean() > RULE.DRIFT and state.frames[k] > RULE.SETTLED_FRAMES
    far = (offset**2).mean() > RULE.FAR and state.recent[spare] < RULE.SPARE
    if not (weight > 0.5 and (drifted or far)):
        return k, False
    for values in (state.centre, state.shift, state.stretch, state.size, state.shares, state.change):
        values[spare] = values[k]
    state.centre[spare] += RULE.DRIFT_STEP * state.drift[k] if drifted else RULE.FAR_STEP * offset
    state.frames[spare] = min(state.frames[k], RULE.INHERITED_FRAMES)
    state.recent[spare] = drifted * RULE.HANDED_OVER * state.recent[k]
    state.recent[k] -= state.recent[spare]
    state.drift[k] *= not drifted
    state.drift[spare] = state.use[spare] = state.worth[spare] = 0
    return spare, True


def _follow_use(state: State, k: int, weight: float) -> None:
    chosen = np.arange(RULE.CONDITIONS) == k
    state.recent += weight * RULE.RECENT_RATE * (chosen - state.recent)
    state.use += weight * RULE.USE_RATE * (chosen - state.use)
    # Time alone takes no worth away, so a long day does not make the camera forget the night.
    rise = np.maximum(state.use - state.worth, 0).sum()
    state.worth[:] = np.maximum(state.use, state.worth * (1 - RULE.WORTH_DECAY * rise))


def _follow_change(
    tables: RuleTables, state: State, k: int, means: Floats, logits: Floats, step: float, weight: float
) -> None:
    last = slice(-tables.widths[-1], None)
    in_means = ((means[last] - state.last_means) ** 2 * tables.channel_weights[last]).mean()
    state.change[k] += step * (
        np.array([((logits - state.last_logits) ** 2).mean(), in_means]) - state.change[k]
    )
    if weight > 0.5:
        state.last_logits[:], state.last_means[:] = logits, means[last]


def _follow_moments(tables: RuleTables, state: State, k: int, frame: Moments, top: int, step: float) -> None:
    """Fits observed = stretch * (source of the predicted class) + shift, channel by channel."""
    shift, stretch, floor = state.shift[k], state.stretch[k], RULE.VARIANCE_FLOOR
    # A large shift makes the prediction a poor guide. Among mixed classes, 1 is the better guess then.
    faith = 1 - variety(tables, state, k) * min(state.size[k] / RULE.LARGE_SHIFT, 1)
    expected = 1 + floor + faith * (tables.class_variance[top] - 1)
    residual = frame.mean - stretch * tables.class_mean[top] - shift
    ratio = (frame.variance + (1 - step) * residual**2 + floor) / expected
    shift[:] = (shift + step * residual).clip(-RULE.LIMIT, RULE.LIMIT)
    stretch[:] = np.minimum(np.sqrt(stretch**2 + step * (ratio - stretch**2)), RULE.LIMIT)
    growth = (stretch - 1) / (stretch + 1)
    state.size[k] = (shift**2 * tables.channel_weights + RULE.STRETCH_WEIGHT * growth**2).mean()
