"""Decodes images as a viewer displays them, and lists the images in directories."""

import io
import math
import os
import re
import warnings
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import numpy as np
from pi_heif.as_plugin import register_heif_opener
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from partsight.errors import ImageError, ImageTooLargeError, format_error
from partsight.io.directories import find_files, is_ignored_name
from partsight.io.outputs import has_signature, list_generated_files
from partsight.utils.parallel import SharedSetting

register_heif_opener()

ImageSource = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray
"""A path, the content of an image file, a binary file object, a PIL image, or a uint8 RGB or grayscale array."""

MAX_PIXELS = 170_000_000
MAX_CONCURRENT_PIXELS = 100_000_000
_MAX_SOURCE_NAME_LENGTH = 1000
_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")
_SUPPORTED_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|mpo|png|hei[cf]|hif|avif|webp|tiff?|bmp|gif|p[pgbn]m|jp2)", re.I)
# Most raw formats are TIFF containers, of which Pillow would decode the thumbnail.
_UNSUPPORTED_SUFFIX = re.compile(r"\.(dng|cr[23w]|nef|nrw|arw|sr[2fw]|raf|orf|rw2|pef|x3f|3fr|iiq|jxl|psd|exr)", re.I)
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
# Pillow warns about large images and invalid metadata.
_suppress_warnings = SharedSetting(lambda: warnings.catch_warnings(action="ignore"))


class Photo(NamedTuple):
    pixels: np.ndarray
    """Upright uint8 sRGB of shape (height, width, 3)."""
    reduction: int = 1
    """The factor by which `pixels` is smaller than the stored image."""
    focal_length_px: float | None = None
    """From EXIF, in pixels of the stored image."""


def get_source_name(source: ImageSource) -> str | None:
    """Returns the path of `source`, or None if it is not a path."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def get_file_name(source: ImageSource) -> str:
    """Returns the file name without its directory, or "image" if `source` is not a path."""
    return Path(get_source_name(source) or "image").name


def _create_size_error(source_name: str, max_pixels: int) -> ImageTooLargeError:
    return ImageTooLargeError(f"{source_name}: has more than {max_pixels // 10**6} megapixels; save it smaller")


def _create_format_error(source_name: str) -> ImageError:
    return ImageError(f"{source_name}: is a camera raw file or another unsupported format; export it as JPEG or PNG")


def _convert_to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if profile and b"sRGB" not in profile and image.mode in ("RGB", "CMYK"):
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):  # viewers also ignore an invalid profile
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image


def _convert_to_upright_rgb(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit gray to white
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = _convert_to_srgb(image)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _validate_array(pixels: np.ndarray) -> np.ndarray:
    """Returns contiguous RGB of shape (height, width, 3)."""
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)) or not pixels.size:
        raise ImageError(
            "an array must be uint8 RGB of shape (height, width, 3) or grayscale of shape (height, width), "
            f"not {pixels.dtype} {pixels.shape}"
        )
    height, width = pixels.shape[:2]
    if height * width > MAX_PIXELS:
        raise _create_size_error("the array", MAX_PIXELS)
    if pixels.shape[2:] == (3,):
        return np.ascontiguousarray(pixels)
    return np.repeat(pixels.reshape(height, width, 1), 3, axis=2)


def _is_seekable(file: object) -> bool:
    return isinstance(file, io.IOBase) and not file.closed and file.seekable()


def _resolve_encoded_source(source: Any, source_name: str) -> Path | IO[bytes]:
    """Returns a path or a seekable file, or raises `ImageError` if `source` cannot be a photo."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if _UNSUPPORTED_SUFFIX.fullmatch(path.suffix):
            raise _create_format_error(source_name)
        if has_signature(path):
            raise ImageError(f"{source_name}: is a drawing that partsight made, not a photo")
        return path
    if isinstance(source, Buffer):
        return io.BytesIO(source)
    if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
        raise ImageError(
            f"an image must be a path, bytes, a binary file, a PIL image or an array, not {type(source).__name__}"
        )
    if getattr(source, "closed", False):
        raise ImageError(f"{source_name}: its file object is closed")
    return source if _is_seekable(source) else io.BytesIO(source.read())


def _is_empty(file: Path | IO[bytes]) -> bool:
    return not (file.stat().st_size if isinstance(file, Path) else file.seek(0, os.SEEK_END))


@contextmanager
def _open_image(source: ImageSource, source_name: str | None, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    """Opens `source` without decoding it. Errors in the block become an `ImageError` that names `source_name`."""
    source_name = source_name or "the image"
    if len(source_name) > _MAX_SOURCE_NAME_LENGTH:
        source_name = f"{source_name[:60]}..."
    file = source if isinstance(source, Image.Image) else _resolve_encoded_source(source, source_name)
    try:
        with (
            _suppress_warnings(),
            file.copy() if isinstance(file, Image.Image) else Image.open(file, formats=_FORMATS) as image,
        ):
            if image.width * image.height > max_pixels:
                raise Image.DecompressionBombError
            if image.format == "TIFF" and ExifTags.Base.DNGVersion in image.getexif():
                raise _create_format_error(source_name)
            yield image
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise _create_size_error(source_name, max_pixels) from None
    except UnidentifiedImageError:
        is_empty = not isinstance(file, Image.Image) and _is_empty(file)
        problem = "is empty" if is_empty else "is not a photo (JPEG, PNG, HEIC and the like)"
        raise ImageError(f"{source_name}: {problem}") from None
    except Exception as error:  # decoders raise many exception types for a damaged file
        if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
            raise ImageTooLargeError(f"{source_name}: there is not enough memory to decode it") from None
        problem = "cannot be read" if getattr(error, "errno", None) else "is damaged or cut short"
        raise ImageError(f"{source_name}: {problem} ({format_error(error)})") from error


def _read_focal_length_px(image: Image.Image) -> float | None:
    """Converts EXIF's 35 mm equivalent focal length, which refers to the diagonal. A value of 0 means unknown."""
    with suppress(Exception):  # damaged metadata raises many exception types, and the pixels are still valid
        equivalent_mm = float(image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm])
        if 0 < equivalent_mm < math.inf:
            return equivalent_mm / _FULL_FRAME_DIAGONAL_MM * math.hypot(*image.size)
    return None


def read_photo(
    source: ImageSource, source_name: str | None, *, min_diagonal: float = math.inf, max_pixels: int = MAX_PIXELS
) -> Photo:
    """Like `read_image`, with the focal length.

    Args:
        source: The image.
        source_name: Names the image in error messages.
        min_diagonal: A JPEG is decoded at 1/2, 1/4 or 1/8 of its size, which is much faster, if its diagonal then
            still has this many pixels.
        max_pixels: A larger image raises `ImageTooLargeError`.
    """
    if isinstance(source, np.ndarray):
        return Photo(_validate_array(source))
    with _open_image(source, source_name, max_pixels) as image:
        (width, height), focal_length_px = image.size, _read_focal_length_px(image)
        max_reduction = math.hypot(width, height) / min_diagonal
        factors = [factor for factor in (2, 4, 8) if factor <= max_reduction and width % factor == height % factor == 0]
        if factors and image.format in ("JPEG", "MPO"):
            image.draft(None, (width // factors[-1], height // factors[-1]))
        reduction = width // image.width
        return Photo(_validate_array(_convert_to_upright_rgb(image)), reduction, focal_length_px)


def read_image(source: ImageSource) -> np.ndarray:
    """Returns upright uint8 sRGB of shape (height, width, 3). Transparent pixels are composited on white."""
    return read_photo(source, get_source_name(source)).pixels


def decode_image(content: bytes, source_name: str, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """Like `read_image`, for the content of a file that error messages call `source_name`."""
    return read_photo(content, source_name, max_pixels=max_pixels).pixels


def read_image_size(source: ImageSource) -> tuple[int, int]:
    """Returns the upright width and height, without decoding the pixels."""
    if isinstance(source, np.ndarray):
        height, width = source.shape[:2] if source.ndim > 1 else _validate_array(source).shape[:2]
        return width, height
    with _open_image(source, get_source_name(source)) as image:
        # Pillow applies the orientation of a TIFF to its size already.
        orientation = 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation, 1)
        return (image.height, image.width) if orientation in _TRANSPOSING_ORIENTATIONS else image.size


def estimate_memory_fraction(source: ImageSource) -> float:
    """Returns the image's pixel count as a fraction of `MAX_CONCURRENT_PIXELS`, or 0 if it cannot be read."""
    if hasattr(source, "read") and not _is_seekable(source):
        return 1  # reading the header would consume the stream
    with suppress(ImageError):
        return math.prod(read_image_size(source)) / MAX_CONCURRENT_PIXELS
    return 0


def is_system_file(path: Path) -> bool:
    """Returns whether `path` is hidden, or belongs to an operating system, a file server or a tool."""
    return is_ignored_name(path.name)


def _is_image_file(path: Path) -> bool:
    if path.suffix:
        return bool(_SUPPORTED_SUFFIX.fullmatch(path.suffix) or _UNSUPPORTED_SUFFIX.fullmatch(path.suffix))
    with suppress(ImageError):
        return path.is_file() and bool(read_image_size(path))
    return False


def list_image_files(directory: Path) -> list[Path]:
    """Returns the photos in `directory` and its subdirectories, in order of name, without partsight's drawings.

    A photo in an unsupported format is listed, so that reading it reports the cause, unless a supported file has the
    same stem, as in a camera's raw and JPEG pair.
    """
    paths = find_files(directory, _is_image_file, reject_hidden=True)
    supported_stems = {(path.parent, path.stem) for path in paths if _SUPPORTED_SUFFIX.fullmatch(path.suffix)}

    def is_redundant(path: Path) -> bool:
        return bool(_UNSUPPORTED_SUFFIX.fullmatch(path.suffix)) and (path.parent, path.stem) in supported_stems

    return [path for path in paths if not is_redundant(path) and not has_signature(path)]


def _list_original_images(directory: Path) -> list[Path]:
    """Like `list_image_files`, without the plots and copies that partsight wrote to subdirectories."""
    paths = list_image_files(directory)
    subdirectories = {directory / parent for path in paths for parent in path.relative_to(directory).parents[:-1]}
    generated_files = {path for subdirectory in subdirectories for path in list_generated_files(subdirectory)}
    return [path for path in paths if path not in generated_files]


def expand_image_sources(sources: ImageSource | Iterable[ImageSource]) -> list[ImageSource]:
    """Returns one image or several as a list, with each directory replaced by its photos."""
    is_single = isinstance(sources, str | Buffer) or hasattr(sources, "read") or not isinstance(sources, Iterable)
    expanded: list[ImageSource] = []
    for source in cast("Iterable[ImageSource]", [sources] if is_single else sources):
        source_name = get_source_name(source)
        if not (source_name and Path(source_name).is_dir()):
            expanded.append(source)
        elif paths := _list_original_images(Path(source_name)):
            expanded += paths
        else:
            raise ImageError(f"{source_name}: holds no photos")
    return expanded
