"""Reading columns of image files as grey levels."""

import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qdp.errors import missing_extra
from qdp.spec.reading import Resize

MAX_PIXELS = 1 << 26
#: These are not all the formats that Pillow knows, because for some of the others it starts a program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_ORIENTATION = 0x0112
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def is_image(kind: pa.DataType) -> bool:
    """Whether a column of this type can hold images: bare bytes, or Hugging Face's struct of `bytes` and `path`."""
    return (kind["bytes"].type if pa.types.is_struct(kind) and "bytes" in kind.names else kind) in _BYTES


def read_each(column: pa.Array, read: Callable[[Any, bytes], Any]) -> Iterator[Any]:
    """For each row, yield `read(image, bytes)`, or a string that says why the image cannot be read."""
    try:
        from PIL import Image
    except ModuleNotFoundError:
        raise missing_extra("Reading images", "Pillow", "images") from None
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, append=True)
    for cell in column:
        data = value["bytes"] if isinstance(value := cell.as_py(), dict) else value
        if data is None:
            yield "null" if value is None else "the image is a path, with no bytes"
            continue
        try:
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield read(image, data)
        except Image.DecompressionBombError:
            yield "the image has more than the limit of 2^26 pixels"
        except Exception:  # Pillow's decoders raise all kinds.
            yield f"not a whole image in one of the formats {', '.join(_FORMATS)}"


def shape_of(image: Any, data: bytes) -> tuple[int, int]:
    # Pillow has already turned a TIFF's size. It would decode any PNG, to look for an orientation at its end.
    is_plain = image.format == "PNG" and not any(tag in data for tag in (b"eXIf", b"type exif", b"adobe.xmp"))
    is_turned = image.format != "TIFF" and not is_plain and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
    return (image.width, image.height) if is_turned else (image.height, image.width)


def pixels_of(image: Any, resize: Resize | None) -> NDArray[Any]:
    from PIL import Image, ImageOps

    ImageOps.exif_transpose(image, in_place=True)
    # Grey of more than 8 bits keeps its levels.
    grey = (image if image.mode[0] in "IF" else image.convert("L")).convert("F")
    return np.asarray(
        grey.resize((resize.width, resize.height), Image.Resampling.BICUBIC) if resize else grey
    )
