"""Makes the copy of an image that models are sent."""

import math
import warnings
from pathlib import Path

from PIL import Image, ImageOps

from conversations.files.info import Fault, FileInfo, UnreadableFile
from conversations.values import FileKind

MAX_IMAGE_PIXELS = 120_000_000
# The copy is scaled down to this many pixels a side. Providers would shrink or reject a larger one.
_MAX_IMAGE_SIDE = 2_000
# A copy that is larger than this as a PNG is saved as a JPEG instead.
_MAX_PNG_BYTES = 2**20
# These estimate how many tokens a provider counts for an image.
_PIXELS_PER_TOKEN = 750
_MIN_IMAGE_TOKENS = 260
_MAX_IMAGE_TOKENS = 1_600
_IMAGE_FORMATS = ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF"]


def _enable_heic() -> None:
    try:
        import pillow_heif
    except ImportError as error:
        raise UnreadableFile(Fault.NEEDS_HEIC) from error
    pillow_heif.register_heif_opener()


def _with_eight_bits(image: Image.Image) -> Image.Image:
    """Scale a scanner's 16-bit greys down. Pillow would clip them, and turn the page white."""
    if not image.mode.startswith("I;16"):
        return image
    return image.convert("I").point(lambda value: value / 256).convert("L")


def write_copy(path: Path, copy_path: Path, *, is_heic: bool = False) -> FileInfo:
    """Write the copy of an image that models are sent.

    The copy is upright, is a PNG or JPEG because every provider takes those, and has no location or
    other metadata.
    """
    if is_heic:
        _enable_heic()
    formats = ["HEIF", "AVIF"] if is_heic else _IMAGE_FORMATS
    Image.MAX_IMAGE_PIXELS = MAX_IMAGE_PIXELS
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(path, formats=formats) as opened,
        ):
            as_png = opened.format in ("PNG", "GIF", "BMP")
            scaled = _with_eight_bits(opened)
            scaled.thumbnail((_MAX_IMAGE_SIDE, _MAX_IMAGE_SIDE))
            upright = ImageOps.exif_transpose(scaled).convert("RGBA")
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableFile(Fault.TOO_LARGE) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UnreadableFile(Fault.BROKEN) from error
    # Pasting onto a new white image removes both the transparency and the metadata.
    image = Image.new("RGB", upright.size, "white")
    image.paste(upright, mask=upright)
    if as_png:
        image.save(copy_path, "PNG")
        as_png = copy_path.stat().st_size <= _MAX_PNG_BYTES
    if not as_png:
        image.save(copy_path, "JPEG", quality=88)
    tokens = math.ceil(image.width * image.height / _PIXELS_PER_TOKEN)
    tokens = min(max(tokens, _MIN_IMAGE_TOKENS), _MAX_IMAGE_TOKENS)
    return FileInfo(FileKind.IMAGE, "image/png" if as_png else "image/jpeg", tokens)
