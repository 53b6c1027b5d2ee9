"""The translated network, with its preprocessing, must compute what the user's own file does."""

from pathlib import Path

import numpy as np
from onnx import ModelProto

from bitfleet.errors import BitfleetError, quoted
from bitfleet.graphs.engines import LiteRt
from bitfleet.graphs.reading import Translation, image_input, is_tflite, reference_graph
from bitfleet.graphs.replay import plain_logits
from bitfleet.graphs.session import open_session
from bitfleet.importer.preprocessing import Preprocessing

_TOLERANCE = 0.02  # of the largest logit, which leaves room for a graph in float16


def require_same(
    path: Path, graph: ModelProto, translation: Translation, given: Preprocessing, images: np.ndarray
) -> None:
    mine, feeds = given.built_into(translation.network), map(image_input(graph).feed, given(images))
    try:
        if is_tflite(content := path.read_bytes()):
            engine = LiteRt(content, keeps_tensors=True)
            outputs = [engine.tensor(int(translation.logits), *feed.values()) for feed in feeds]
        else:
            session = open_session(reference_graph(graph, translation.nodes))
            outputs = [session.run(None, feed)[0] for feed in feeds]
    except BitfleetError:
        raise
    except Exception as error:  # the engines' errors share no base class
        raise BitfleetError(f"{path} does not run on {mine.input_shape} images: {quoted(error)}") from error
    expected = np.array([logits.ravel()[: mine.classes] for logits in outputs])
    found = plain_logits(mine)(images / np.float32(255))
    if not np.abs(found - expected).max() <= _TOLERANCE * np.abs(expected).max():
        raise BitfleetError(
            "the imported network does not compute what the graph does, so nothing was written. "
            "Unless the graph overflows on these images, this is a fault in bitfleet."
        )
