"""Fills a template that extends page.html, and may import the macros of parts.html."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bitfleet.page import figures, scale


def render_page(template: Path, /, **context: Any) -> bytes:
    """The page in UTF-8. All text is escaped; `context`, `figures` and `scale` are in scope everywhere."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"figures": figures, "scale": scale} | context
    return environment.get_template(template.name).render().lstrip().encode(errors="replace")


def image_uri(pixels: NDArray[np.uint8], longest_side: int = 48) -> str:
    """A thumbnail of a [height, width, channels] image, for an `<img src>`."""
    image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((longest_side, longest_side))
    file = io.BytesIO()
    image.save(file, "WEBP", quality=90, lossless=max(image.size) <= 48)  # small ones are enlarged
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
