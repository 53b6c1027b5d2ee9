"""The ONNX operators that work over rows and columns."""

import numpy as np

from bitfleet.graphs.reading.builder import Builder, Node
from bitfleet.graphs.reading.views import CHANNELS_FIRST, Unsupported, View
from bitfleet.ordinary.network import NO_PADS, Kind, Window


def _window(node: Node, kernel: tuple[int, ...]) -> Window:
    node.x.require_channels_first()
    given = {name: tuple(node.attributes[name]) for name in Window._fields if name in node.attributes}
    window = Window(kernel)._replace(**given)
    if [len(part) for part in window] != [2, 2, 4, 2] or min(*kernel, *window.strides, *window.dilations) < 1:
        raise Unsupported("is not two-dimensional")
    if min(window.pads) < 0:
        raise Unsupported("has negative padding")
    mode = node.attributes.get("auto_pad", b"NOTSET")
    if mode.startswith(b"SAME"):
        return window._replace(pads=window.even_pads(node.x.shape, extra_first=mode == b"SAME_LOWER"))
    return window


def convolution(builder: Builder, node: Node) -> View:
    weights = np.ascontiguousarray(np.moveaxis(node.constant(1), 1, -1), np.float32)
    bias = np.asarray(node.constant(2, default=np.zeros(len(weights))), np.float32).reshape(len(weights))
    window = _window(node, weights.shape[1:-1])
    return builder.add("convolution", node.x, axes=CHANNELS_FIRST, window=window, weights=weights, bias=bias)


def pool(builder: Builder, node: Node) -> View:
    x, window = node.x, _window(node, tuple(node.attributes["kernel_shape"]))
    if window.dilations != (1, 1) or max(window.pads) >= max(window.kernel):
        raise Unsupported("is dilated, or padded by more than its window")
    overhang = [0, 0]
    for axis in range(2 * node.attributes.get("ceil_mode", 0)):
        # One more window, if it starts inside the image and reaches pixels that the others leave out.
        start = window.output_side(axis, x.shape[axis]) * window.strides[axis]
        padded = x.shape[axis] + window.pads[axis] + window.pads[axis + 2]
        if (
            start < x.shape[axis] + window.pads[axis]
            and (padded - window.kernel[axis]) % window.strides[axis]
        ):
            overhang[axis] = start + window.kernel[axis] - padded
    if node.attributes.get("count_include_pad") and any(window.pads):
        x = builder.add("pad", x, axes=CHANNELS_FIRST, window=Window(pads=window.pads))
        window = window._replace(pads=NO_PADS)
    window = window._replace(pads=tuple(np.add(window.pads, (0, 0, *overhang)).tolist()))
    kind: Kind = "max_pool" if node.operator == "MaxPool" else "average_pool"
    return _pooled(builder, kind, x, window, CHANNELS_FIRST)


def _pooled(builder: Builder, kind: Kind, x: View, window: Window, axes: tuple[str, ...]) -> View:
    if kind == "average_pool" and window.kernel == x.shape[:2] and not any(window.pads):
        return builder.add("global_mean", x, axes=axes)
    return builder.add(kind, x, axes=axes, window=window)


def reduce(builder: Builder, node: Node) -> View:
    x = node.x
    rank = len(x.axes)
    chosen = range(2, rank) if node.operator.startswith("Global") else node.constant(1, "axes", range(rank))
    positions = {int(axis) % rank for axis in chosen}
    sides = "".join(x.axes[position] for position in positions)
    if "C" in sides:
        raise Unsupported("runs over the channels, as LayerNorm does")
    keeps_axes = node.attributes.get("keepdims", 1)
    axes = tuple(axis for position, axis in enumerate(x.axes) if keeps_axes or position not in positions)
    window = Window(tuple(x.length(side) if side in sides else 1 for side in "HW"))
    pooled = _pooled(builder, "max_pool" if "Max" in node.operator else "average_pool", x, window, axes)
    return builder.affine(pooled, x.length(sides)) if node.operator == "ReduceSum" else pooled


def pad(builder: Builder, node: Node) -> View:
    x, rank = node.x, len(node.x.axes)
    positions = [int(axis) % rank for axis in node.constant(3, default=range(rank))]
    before, after = np.reshape(node.constant(1, "pads"), (2, -1)).tolist()
    margins = {
        at: (start, end) for at, start, end in zip(positions, before, after, strict=True) if start or end
    }
    if not margins:
        return x
    if node.attributes.get("mode", b"constant") != b"constant" or np.any(node.constant(2, "value", 0)):
        raise Unsupported("pads with something other than zeros")
    layouts = (CHANNELS_FIRST, ("", "H", "W", "C"))
    axes = next((each for each in layouts if View.of(x.tensor, x.shape, each) == x), ("",) * rank)
    by_side = {axes[position]: margin for position, margin in margins.items()}
    if not set(by_side) <= {"H", "W"} or min(*before, *after) < 0:
        raise Unsupported("crops, or pads something other than rows and columns")
    (top, bottom), (left, right) = (by_side.get(side, (0, 0)) for side in "HW")
    return builder.add("pad", x, axes=axes, window=Window(pads=(top, left, bottom, right)))
