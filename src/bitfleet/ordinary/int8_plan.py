"""Where an int8 network's tensors lie in the working memory. The plan travels in the model's file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bitfleet.ordinary.int8_steps import Step
from bitfleet.ordinary.network import Network

_ALIGNMENT = 64


@dataclass(frozen=True)
class Plan:
    rows_held: dict[int, int]  # by tensor; only a streamed one has fewer than its height
    places: dict[int, int]  # by tensor
    scratch: dict[int, int]  # by a step's first layer: where the tensors that exist during it end


def plan_tensors(network: Network, steps: Sequence[Step]) -> Plan:
    """A *streamed* tensor is made a row at a time, as the next step's window moves down it.

    That takes the wide tensors of the first layers out of the peak, and computes nothing twice.
    """
    rows = {step.last: network.shapes[step.last][0] for step in steps}
    streamed: set[int] = set()  # the steps that make them
    while True:
        sizes = {tensor: _bytes(network, tensor, held) for tensor, held in rows.items()}
        live = _live_tensors(network, steps, streamed)
        peak = max(range(len(steps)), key=lambda index: sum(sizes[tensor] for tensor in live[index]))
        options = [
            index
            for index in (peak - 1, peak)
            if not streamed & {index - 1, index, index + 1} and _can_stream(network, steps, index)
        ]
        if not options:
            break
        index = max(options, key=lambda index: sizes[steps[index].last])
        streamed.add(index)
        rows[steps[index].last] = network.layers[steps[index].last].window.span(0)
    places = dict(_placed(sizes, live))
    ends = [max(places[tensor] + sizes[tensor] for tensor in tensors) for tensors in live]
    return Plan(rows, places, {step.first: end for step, end in zip(steps, ends, strict=True)})


def _bytes(network: Network, tensor: int, rows: int) -> int:
    _, width, channels = network.shapes[tensor]
    size = rows * width * channels
    return size + -size % _ALIGNMENT


def _can_stream(network: Network, steps: Sequence[Step], index: int) -> bool:
    if not 0 <= index < len(steps) - 1:
        return False
    tensor, reader = steps[index].last, network.layers[steps[index].last]
    # The first tap is computed twice, so it needs all of its input.
    is_first_tap = steps[index + 1].tap and not any(step.tap for step in steps[: index + 1])
    return (
        (reader.kind, reader.inputs, network.readers[tensor]) == ("convolution", (tensor,), 1)
        and 2 * reader.window.span(0) <= network.shapes[tensor][0]
        and not is_first_tap
    )


def _live_tensors(network: Network, steps: Sequence[Step], streamed: set[int]) -> list[set[int]]:
    """Those that exist during each step. The two steps around a streamed tensor run together."""
    made = {step.last: index for index, step in enumerate(steps)}
    last_read = made.copy()
    for index, step in enumerate(steps):
        for layer in network.layers[step.first - 1 : step.last]:
            last_read.update({tensor: index for tensor in layer.inputs if tensor in made})
    live: list[set[int]] = [set() for _ in steps]
    for tensor, first in made.items():
        last = last_read[tensor]
        for index in range(first - (first - 1 in streamed), last + (last in streamed) + 1):
            live[index].add(tensor)
    return live


def _placed(sizes: dict[int, int], live: list[set[int]]) -> Iterator[tuple[int, int]]:
    """From the largest down, each goes in the lowest gap among those that exist at the same time."""
    spans: dict[int, tuple[int, int]] = {}
    for tensor in sorted(sizes, key=lambda tensor: -sizes[tensor]):
        others = set().union(*(tensors for tensors in live if tensor in tensors))
        place = 0
        for start, end in sorted(spans[other] for other in others if other in spans):
            if place + sizes[tensor] > start:
                place = max(place, end)
        spans[tensor] = place, place + sizes[tensor]
        yield tensor, place
