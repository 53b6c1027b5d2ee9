"""What a runtime has learned and counted, in the reference rule's terms."""

from dataclasses import replace

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.prior_norm import State, correction
from bitfleet.method_reference.tables import Floats, RuleTables
from bitfleet.method_reference.tally import Tally
from bitfleet.model import NORM_EPSILON, Model
from bitfleet.model.model_file import split_by_norm
from bitfleet.model.prior_rule import adapted_norms, rule_tables
from bitfleet.model_files import AnyModel
from bitfleet.ordinary import OrdinaryModel
from bitfleet.ordinary.network import Layer
from bitfleet.runtime.state_parts import state_parts


def tables_of(model: AnyModel) -> RuleTables:
    return rule_tables(model) if isinstance(model, Model) else model.tables


def read_rule_state(model: AnyModel, saved: bytes) -> State:
    parts, state = state_parts(saved), State.start(tables_of(model))
    if "prior.centre" not in parts:
        raise BitfleetError("this runtime does not stand on prior-norm, so it keeps no conditions")
    for name, array in state.arrays().items():
        part = parts[f"prior.{name}"]
        array.flat[:] = part.view("<i2") / RULE.FIXED_ONE if part.dtype == np.uint8 else part
    return state


def read_tally(saved: bytes) -> Tally:
    parts = {
        name: part.astype(np.int64) for name, part in state_parts(saved).items() if name.startswith("tally.")
    }
    *totals, since_distinct = parts["tally.totals"].tolist()
    conditions = parts.get("tally.conditions", np.zeros(RULE.CONDITIONS * len(totals), np.int64))
    return Tally(
        np.array(totals), conditions.reshape(RULE.CONDITIONS, -1), parts["tally.predicted"], since_distinct
    )


def write_present_condition(model: Model, state: State, statistics: Floats) -> None:
    """Gives the adapted norms what a typical frame of the latest condition gets.

    `statistics` holds the means and the variances of all norms' channels.
    """
    tables, norms, start = rule_tables(model), split_by_norm(model.architecture, statistics), 0
    shift, stretch = correction(tables, state, state.centre[state.recent.argmax()])
    for index in adapted_norms(model):
        norm = model.norms[index]
        own = slice(start, start := start + len(norm.mean))
        variance = norm.variance + (norm.variance + np.float32(NORM_EPSILON)) * (stretch[own] ** 2 - 1)
        norms[index][:] = norm.mean + shift[own] * tables.deviation[own], variance.clip(0)


def with_correcting_layers(model: OrdinaryModel, state: State) -> OrdinaryModel:
    """The same for an ordinary network, whose corrections become fixed layers."""
    tables, network = model.tables, model.network
    shift, stretch = correction(tables, state, state.centre[state.recent.argmax()])
    mapping = np.array(tables.mapping(shift, stretch))
    int8, taps = model.int8, []
    for tap, (scale, offset) in zip(
        model.taps, np.split(mapping, np.cumsum(tables.widths)[:-1], 1), strict=True
    ):
        tap += len(network.layers) - len(model.network.layers)
        taps.append(tap)
        if int8:
            network = (int8 := int8.with_correction(tap, scale, offset)).network
        else:
            network = network.with_layer_after(tap, Layer("affine", (tap,), weights=scale, bias=offset))
    return replace(model, network=network, int8=int8, taps=tuple(taps))
