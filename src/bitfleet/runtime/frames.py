"""Arrays of pixels as the C library takes them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitfleet.errors import BitfleetError
from bitfleet.model import Shape
from bitfleet.runtime.native import check, ffi, lib

Images = NDArray[np.uint8]
_FORMATS = {1: lib.BF_GREY, 3: lib.BF_RGB888, 4: lib.BF_RGBA8888}


def _has_shape(array: NDArray[Any], shape: Shape, batch: bool) -> bool:
    found = array.shape[batch:]
    return array.dtype == np.uint8 and shape in (found, (*found, 1))


def as_frames(images: ArrayLike, shape: Shape, *, batch: bool) -> Images:
    """Contiguous uint8 images of the given shape. Grey ones may lack their last axis."""
    array = np.asarray(images)
    if not _has_shape(array, shape, batch):
        wanted = ", ".join(map(str, ["N", *shape] if batch else shape))
        raise BitfleetError(
            f"this model takes uint8 [{wanted}] (height, width, channels; 0 to 255), "
            f"not {array.dtype} {list(array.shape)}"
        )
    return np.ascontiguousarray(array)


def fitted_frames(frames: ArrayLike, model_shape: Any, *, batch: bool) -> Images:
    """Grey, RGB or RGBA frames of any size, as images for the model with this `bf_shape`."""
    array, shape = np.asarray(frames), (model_shape.height, model_shape.width, model_shape.channels)
    if _has_shape(array, shape, batch) or shape[2] not in (1, 3):
        return as_frames(array, shape, batch=batch)
    size = array.shape[batch:] if array.ndim == batch + 3 else (*array.shape[batch:], 1)
    # A side as short as a pixel's channels is an axis in the wrong place, or one frame given as a batch.
    is_frame = len(size) == 3 and size[2] in _FORMATS and min(size[:2]) > max(_FORMATS)
    if array.dtype != np.uint8 or not is_frame:
        raise BitfleetError(
            f"this model takes uint8 [{'N, ' * batch}height, width, channels] of any size (0 to 255; grey, "
            f"RGB or RGBA), not {array.dtype} {list(array.shape)}"
        )
    if max(size) > lib.BF_MAX_FRAME_SIDE:
        raise BitfleetError(f"a frame may have {lib.BF_MAX_FRAME_SIDE:,} pixels a side, not {max(size):,}")
    given = array.reshape(-1, *size)
    images = np.empty((len(given), *shape), np.uint8)
    for pixels, image in zip(map(np.ascontiguousarray, given), images, strict=True):
        start = ffi.from_buffer("uint8_t[]", pixels)
        frame = ffi.new("bf_frame *", [_FORMATS[size[2]], start, pixels.nbytes, size[1], size[0]])
        check(lib.bf_convert_frame(frame, model_shape, ffi.from_buffer("uint8_t[]", image)), "this frame")
    return images if batch else images[0]
