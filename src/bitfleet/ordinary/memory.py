"""What an ordinary network needs in RAM, from its outline alone."""

import math

from bitfleet.method_reference import UNADAPTED
from bitfleet.ordinary.model import OrdinaryArchitecture
from bitfleet.ordinary.model_file import table_bytes
from bitfleet.runtime.memory import Memory

# These were measured as the growth of a process's resident memory; see docs/results/ordinary.md.
_SESSION_BYTES = 19 * 2**20
_RULE_BYTES = 2**20  # its operators, and the state
_ARENA_FACTOR = 1.8  # the arena leaves gaps, and keeps the first frame's blocks beside later frames' plan
_MAPPING_COPIES = 3.5  # of a tensor while it is mapped, which happens in another layout
_TABLE_COPIES = 2  # the graph's, and the runtime's own


def plan_memory(architecture: OrdinaryArchitecture, method: str) -> Memory:
    """What an open runtime adds to a process that has already imported ONNX Runtime."""
    values, rule = float(architecture.most_live_values), 0
    if method != UNADAPTED:
        mapping = _MAPPING_COPIES * max(map(math.prod, architecture.tap_shapes))
        values = max(values, math.prod(architecture.input_shape) + mapping)
        rule = _RULE_BYTES + _TABLE_COPIES * table_bytes(architecture)
    weights, activations = 4 * architecture.parameters, round(4 * _ARENA_FACTOR * values)
    arena = activations + rule + _SESSION_BYTES
    return Memory(
        weights=weights,
        activations=activations,
        adaptation_state=rule,
        saved_activations=0,
        gradients=0,
        optimiser=0,
        buffers=_SESSION_BYTES,
        source_copy=0,
        total_bytes=weights + arena,
        arena_bytes=arena,
        trained_blocks=0,
    )
