"""`prior-norm` in plain numpy: the reference that the C library, torch and the graphs are checked against.

A network calls `correction` once it has the first adapted tensor, maps every adapted tensor x to
(x - shift) / stretch in whitened units, and then calls `learn`. docs/methods.md gives the equations.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import DAMPINGS, Floats, Moments, RuleTables, log_variance

UNUSED_CENTRE = 4  # beyond any signature


@dataclass(eq=False)
class State:
    """All float32. K is the number of conditions, D the signature's size, L the last tensor's width."""

    centre: Floats  # [K, D]: the mean signature
    drift: Floats  # [K, D]: how the latest signatures differ from it
    recent: Floats  # [K]: the share of the last few distinct frames
    frames: Floats  # [K]: the distinct frames behind it
    shift: Floats  # [K, C]
    stretch: Floats  # [K, C]
    size: Floats  # [K]: of the shift and the stretch together
    shares: Floats  # [K, classes]: of the predictions
    change: Floats  # [K, 2]: mean square from one frame to the next, in the logits and in the last tensor
    scene: Floats  # [C]: the means of the frame that began the present scene
    backdrop: Floats  # [C]: the means of the last scene that was seen again
    last_logits: Floats  # [classes]: of the last distinct frame, less their mean
    last_means: Floats  # [L]: likewise, in the last tensor

    @classmethod
    def start(cls, tables: RuleTables) -> "State":
        count, (classes, channels) = RULE.CONDITIONS, tables.class_mean.shape
        signature, row = (count, RULE.SIGNATURE), (count, channels)
        shapes = [signature, signature, count, count, row, row, count, (count, classes), (count, 2)]
        shapes += [channels, channels, classes, tables.widths[-1]]
        state = cls(*(np.zeros(shape, np.float32) for shape in shapes))
        state.centre[1:] = UNUSED_CENTRE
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
    distinct: bool  # it is neither empty nor a repeat, so it was learned from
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
    return int(np.argmin(distances - RULE.RECENT_BONUS * np.log(state.recent + 1 / RULE.RECENT_FRAMES)))


def size_of(tables: RuleTables, shift: Floats, stretch: Floats) -> float:
    """About 1 for what sets one image apart from its class."""
    growth = (stretch - 1) / (stretch + 1)
    return float((shift**2 * tables.channel_weights + RULE.STRETCH_WEIGHT * growth**2).mean())


def variety(tables: RuleTables, state: State, k: int) -> float:
    """0 if frames differ from each other as those of one class, or of none, do; 1 for mixed classes."""
    low, high = tables.recogniser.one_class_variety, tables.recogniser.all_classes_variety
    found = state.change[k, 0] / (state.change[k, 1] + RULE.VARIANCE_FLOOR)
    return float(ramp((found - low) / (high - low), RULE.VARIETY_MARGIN, 1 - RULE.VARIETY_MARGIN))


def trust(tables: RuleTables, state: State, k: int) -> float:
    """The share of a condition's shift that neither chance nor the mix of classes explains."""
    chance = (1 + RULE.RUN_FRAMES * (1 - variety(tables, state, k))) / (state.frames[k] + 1)
    imbalance = ((state.shares[k] - tables.recogniser.class_shares) ** 2) @ tables.class_distances
    explained = RULE.TOLERATED_SHIFT + chance + imbalance
    settled = min(state.frames[k] / RULE.RECENT_FRAMES, 1)
    return float(settled * (1 - (explained / max(state.size[k], explained)) ** 2))


def kinds_of_fault(tables: RuleTables, stretch: Floats) -> Floats:
    """How far a condition is blurred, noisy and faint. A new scene is none of these.

    Noise adds contrast to the first tensor, and haze and darkness take some away. Blur fades the last.
    """
    first, last = stretch[: tables.widths[0]].mean(), stretch[-tables.widths[-1] :].mean()
    change = (first - 1) / (first + 1) / RULE.CONTRAST_CHANGE
    noisy, faint, faded = ramp(np.array([change, -change, (1 - last) / RULE.FADING]), 1, 2)
    return np.array([faded * (1 - noisy - faint), noisy, faint], np.float32)


def undamped(tables: RuleTables) -> Floats:
    """[kinds of fault, C]: the most that is undone. Magnifying a faint first tensor is the riskiest."""
    shares = np.array([[1 - getattr(tables.recogniser, name)] * len(tables.mean) for name in DAMPINGS], "f")
    shares[-1, : tables.widths[0]] **= 2
    return shares


def most_undone(tables: RuleTables, stretch: Floats) -> Floats:
    """[C]: of a condition with this stretch."""
    if share := tables.recogniser.plain_share:
        return np.full_like(stretch, share)
    return kinds_of_fault(tables, stretch) @ undamped(tables)


def correction(tables: RuleTables, state: State, signature: Floats) -> tuple[Floats, Floats]:
    """The shift and stretch [C] to undo in a frame with this signature."""
    k = nearest_condition(state, signature)
    centre, mixed = state.centre[k], variety(tables, state, k)
    # Without mixed classes, only a strong change in the signature shows that the camera is the cause.
    evidence = min(mixed + (centre**2).mean() / RULE.STRONG_CONDITION, 1)
    # The source's centre is 0, so a frame that lies nearer to that keeps the source's statistics.
    fit = np.clip(1 + RULE.FIT_SLOPE * ((signature - centre / 2) * centre).mean(), 0, 1)
    share = most_undone(tables, state.stretch[k]) * float(trust(tables, state, k) * evidence * fit)
    return share * (1 - RULE.CAUTION * (1 - mixed)) * state.shift[k], 1 + share * (state.stretch[k] - 1)


def presence(tables: RuleTables, frame: Moments) -> NDArray[Any]:
    """The log odds that the frame shows something, and not an empty scene."""
    return log_variance(frame.variance) @ tables.recogniser.presence_weights + tables.recogniser.presence_bias


def learn(
    tables: RuleTables, state: State, frame: Moments, logits: Floats, rate: float = RULE.RATE
) -> Verdict:
    """Updates the state from a frame's whitened moments, each measured before its own tensor was mapped."""
    known, present, top = tables.recogniser, bool(presence(tables, frame) > 0), int(logits.argmax())
    logits, signature = logits - logits.mean(), signature_of(tables, frame)
    k, opened = nearest_condition(state, signature), False
    distinct = _is_new(tables, state, k, frame.mean) and present
    if distinct:
        k, opened = _open_if_needed(state, k, signature)
        step = step_after(float(state.frames[k]), rate)
        _count(state, k)
        state.centre[k] += step * (signature - state.centre[k])
        state.shares[k] += step * ((np.arange(len(logits)) == top) - state.shares[k])
        state.shift[k], state.stretch[k] = followed(
            tables, state.shift[k], state.stretch[k], frame, top, step
        )
        state.size[k] = size_of(tables, state.shift[k], state.stretch[k])
        _follow_change(tables, state, k, frame.mean, logits, step)

    margin = logits[top] - np.delete(logits, top).max(initial=logits.min())
    recognised = present and bool(logits[top] >= known.least_lead)
    return Verdict(top, recognised, bool(margin >= known.sure_margin), distinct, k, opened)


def step_after(frames: float, rate: float = RULE.RATE) -> float:
    """Later frames weigh more, as the first ones were measured behind tensors that had not adapted yet."""
    return max(rate, 2 / (frames + 2))


def _is_new(tables: RuleTables, state: State, k: int, means: Floats) -> bool:
    """The scene stays put until a frame has left it, so the small steps of a slow video add up."""
    # In a faint picture, all differences are faint.
    weights = tables.channel_weights / (state.stretch[k] ** 2 + RULE.VARIANCE_FLOOR)
    from_scene, from_backdrop = ((means - seen) ** 2 * weights for seen in (state.scene, state.backdrop))
    # A new correction moves the later tensors even if the picture is the same.
    is_same = from_scene[: tables.widths[0]].mean() <= RULE.SAME_PICTURE
    is_scene, is_backdrop = (
        is_same or from_scene.mean() <= RULE.SAME_SCENE,
        from_backdrop.mean() <= RULE.SAME_SCENE,
    )
    if is_scene:
        state.backdrop[:] = state.scene
    else:
        state.scene[:] = means
    return not (is_scene or is_backdrop)


def _open_if_needed(state: State, k: int, signature: Floats) -> tuple[int, bool]:
    """If the camera has drifted, or the frame is far, a copy of k replaces the one with the fewest frames."""
    offset = signature - state.centre[k]
    state.drift[k] += (offset - state.drift[k]) / RULE.RECENT_FRAMES
    spare = int(np.argmin(np.where(np.arange(RULE.CONDITIONS) == k, np.inf, state.frames)))
    drifted = (state.drift[k] ** 2).mean() > RULE.DRIFT
    far = (offset**2).mean() > RULE.FAR and state.recent[spare] < 1 / RULE.RECENT_FRAMES
    if not (drifted or far):
        return k, False
    for values in (state.shift, state.stretch, state.shares, state.change):
        values[spare] = values[k]
    state.centre[spare] = state.centre[k] + (state.drift[k] if drifted else offset)
    state.drift[spare] = state.recent[spare] = 0
    state.frames[spare] = min(state.frames[k], RULE.RECENT_FRAMES)
    if drifted:
        state.recent[spare], state.recent[k], state.drift[k] = state.recent[k], 0, 0
    return spare, True


def _count(state: State, k: int) -> None:
    chosen = np.arange(RULE.CONDITIONS) == k
    state.recent += (chosen - state.recent) / RULE.RECENT_FRAMES
    # The others fade only while this one grows, so a long day does not make the camera forget the night.
    rise = min(1, RULE.MOST_FRAMES - state.frames[k])
    state.frames += rise * np.where(chosen, 1, -state.frames / (RULE.CONDITIONS * RULE.MOST_FRAMES))


def _follow_change(
    tables: RuleTables, state: State, k: int, means: Floats, logits: Floats, step: float
) -> None:
    last = slice(-tables.widths[-1], None)
    in_means = ((means[last] - state.last_means) ** 2 * tables.channel_weights[last]).mean()
    in_logits = ((logits - state.last_logits) ** 2).mean()
    state.change[k] += step * (np.array([in_logits, in_means]) - state.change[k])
    state.last_logits[:], state.last_means[:] = logits, means[last]


def followed(
    tables: RuleTables, shift: Floats, stretch: Floats, frame: Moments, top: int, step: float
) -> tuple[Floats, Floats]:
    """One step of the fit observed = stretch * (source of the predicted class) + shift, by channel."""
    offset, class_mean, limit = frame.mean - shift, tables.class_mean[top], RULE.LIMIT
    # The stretch is a ratio of two running means. Wrong predictions would bias a running mean of ratios.
    seen = frame.variance + (1 - step) * offset**2 + RULE.VARIANCE_FLOOR
    usual = tables.class_variance[top] + (1 - step) * class_mean**2 + RULE.VARIANCE_FLOOR
    square = ((1 - step) * stretch**2 + step * seen) / (1 - step + step * usual)
    return (shift + step * (offset - stretch * class_mean)).clip(-limit, limit), np.sqrt(square).clip(
        0, limit
    )
