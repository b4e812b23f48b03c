import io
import os
import struct
import threading
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFile
from rig import SHARED_DIRECTORY, requires_shared_data

from partsight.errors import FormatError, ImageError, ImageTooLargeError
from partsight.io.images import estimate_memory_fraction, expand_image_sources, read_image, read_photo
from partsight.io.outputs import OutputPolicy, save_drawing


def encode_image(image, image_format, **options):
    content = io.BytesIO()
    image.save(content, image_format, **options)
    return content.getvalue()


@pytest.mark.parametrize(
    ("image", "image_format", "color"),
    [
        (Image.fromarray(np.full((4, 4), 0x8000, np.uint16)), "PNG", (128, 128, 128)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (4, 4), (0, 128)), "PNG", (127, 127, 127)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.new("1", (4, 4), 1), "BMP", (255, 255, 255)),
    ],
)
def test_pixels_are_as_a_viewer_shows_them(tmp_path, image, image_format, color):
    (tmp_path / "photo").write_bytes(encode_image(image, image_format))
    assert np.abs(read_image(tmp_path / "photo") - np.array(color)).max() <= 1


def encode_png_with_declared_side(side):
    content = bytearray(encode_image(Image.new("L", (1, 1)), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a shopping list", "is not a photo"),
        (encode_image(Image.effect_noise((200, 200), 50), "JPEG")[:3000], "is damaged or cut short"),
        (encode_png_with_declared_side(13_100), "has more than 170 megapixels"),
        (encode_png_with_declared_side(100_000), "has more than 170 megapixels"),
        (None, "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_file_is_reported_with_its_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=rf"bad\.jpg: {message}"):
        read_image(tmp_path / "bad.jpg")


@pytest.mark.parametrize(
    "array", [np.zeros(4, np.uint8), np.zeros((4, 4, 2), np.uint8), np.zeros((4, 4, 3)), np.zeros((0, 4, 3), np.uint8)]
)
def test_an_array_of_another_shape_or_type_is_rejected(array):
    with pytest.raises(ImageError, match="uint8 RGB"):
        read_image(array)


def test_a_directory_expands_to_its_images_without_system_files(tmp_path):
    for name in ("b.JPG", "a/деталь.heic", ".DS_Store", "._b.JPG", "Thumbs.db", "notes.txt", "__MACOSX/c.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert expand_image_sources(tmp_path) == [tmp_path / "a/деталь.heic", tmp_path / "b.JPG"]


@requires_shared_data
def test_every_sample_of_a_real_format_opens():
    directory = SHARED_DIRECTORY / "data/formats"
    samples = [
        path
        for path in directory.glob("*/*")
        if path.is_file() and "LICENSE" not in path.name.upper() and path.suffix != ".txt"
    ]
    assert len(samples) > 100
    assert set(samples) <= set(expand_image_sources(directory))
    for path in samples:
        assert read_image(path).shape[2] == 3


@requires_shared_data
def test_real_exif_orientations_come_out_upright():
    first, *others = map(read_image, expand_image_sources(SHARED_DIRECTORY / "data/formats/exif-orientation"))
    assert len(others) == 7
    assert max(np.abs(other.astype(int) - first).mean() for other in others) < 8


def test_concurrent_reads_restore_the_warning_filters():
    class BlockingFile(io.BytesIO):
        def __init__(self):
            super().__init__(encode_image(Image.new("RGB", (4, 4)), "PNG"))
            self.read_started, self.released = threading.Event(), threading.Event()

        def read(self, *size):
            self.read_started.set()
            self.released.wait(20)
            return super().read(*size)

    before, files, futures = list(warnings.filters), (BlockingFile(), BlockingFile()), []
    with ThreadPoolExecutor(2) as pool:
        for file in files:
            futures.append(pool.submit(read_photo, file, "blocking", min_diagonal=100))
            file.read_started.wait(20)
        for file, future in zip(files, futures, strict=True):
            file.released.set()
            future.result()
    assert warnings.filters == before


GRADIENT = np.arange(24, dtype=np.uint8).reshape(4, 6)
GRADIENT_PNG = encode_image(Image.fromarray(GRADIENT), "PNG")


def open_pipe(content):
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, content)
    os.close(write_descriptor)
    return os.fdopen(read_descriptor, "rb")


@pytest.mark.parametrize("source", [GRADIENT_PNG, bytearray(GRADIENT_PNG), GRADIENT, GRADIENT[..., None]], ids=type)
def test_encoded_bytes_and_grayscale_arrays_are_single_images(source):
    (expanded,) = expand_image_sources(source)
    assert read_image(expanded).tolist() == np.dstack([GRADIENT] * 3).tolist()


@pytest.mark.parametrize("open_file", [io.BytesIO, open_pipe])
def test_a_file_object_is_read_and_left_open(open_file):
    with open_file(GRADIENT_PNG) as file:
        (source,) = expand_image_sources(file)
        assert estimate_memory_fraction(source) > 0
        assert read_image(source)[..., 0].tolist() == GRADIENT.tolist()
        assert not file.closed


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"x" * 100_000, "the image: is not a photo"),
        (b"", "the image: is empty"),
        ("x" * 100_000, "cannot be read"),
        (io.StringIO("text"), "not StringIO"),
        (None, "not NoneType"),
    ],
    ids=["bytes", "no bytes", "long path", "text file", "None"],
)
def test_an_invalid_source_gives_a_short_error(source, message):
    with pytest.raises(ImageError, match=message) as error:
        read_image(*expand_image_sources(source))
    assert len(str(error.value)) < 200


def test_find_gives_the_same_result_for_a_path_bytes_and_a_file(taught_recognizer, working_directory):
    path = working_directory / "tray.png"
    with path.open("rb") as file:
        expected, *scenes = taught_recognizer.find_all([path, path.read_bytes(), file])
    assert expected.parts
    assert [scene.parts for scene in scenes] == [expected.parts] * 2


def test_lack_of_memory_is_not_reported_as_damage(monkeypatch):
    def fail_allocation(_image):
        raise MemoryError

    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", fail_allocation)
    with pytest.raises(ImageTooLargeError, match="not enough memory"):
        read_image(GRADIENT_PNG)


def create_images(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(GRADIENT_PNG)


def list_relative_paths(directory):
    return [path.relative_to(directory).as_posix() for path in expand_image_sources(directory)]


def test_names_with_a_leading_decimal_point_or_no_suffix_are_listed(tmp_path):
    create_images(tmp_path, ".1uF cap/1.png", ".25 inch.png", "IMG_1", ".thumbnails/1.png", ".git/logo.png")
    (tmp_path / "README").write_text("text")
    assert list_relative_paths(tmp_path) == [".1uF cap/1.png", ".25 inch.png", "IMG_1"]


def test_another_hidden_directory_with_images_is_reported(tmp_path):
    create_images(tmp_path, "1.png", ".NET board/1.png")
    with pytest.raises(FormatError, match=r"\.NET board: is hidden"):
        expand_image_sources(tmp_path)


def test_a_raw_file_is_reported_unless_there_is_a_jpeg_of_the_same_stem(tmp_path):
    create_images(tmp_path, "a.DNG", "b.DNG", "b.JPG")
    assert list_relative_paths(tmp_path) == ["a.DNG", "b.JPG"]
    with pytest.raises(ImageError, match=r"a\.DNG: is a camera raw file"):
        read_image(tmp_path / "a.DNG")
    thumbnail = encode_image(Image.new("RGB", (4, 4)), "TIFF", tiffinfo={ExifTags.Base.DNGVersion: b"\1\4\0\0"})
    with pytest.raises(ImageError, match="is a camera raw file"):
        read_image(thumbnail)


def test_linked_directories_are_followed_and_listed_once(tmp_path):
    create_images(tmp_path, "trays/monday/1.png", "elsewhere/2.png", "outside.png")
    links = {"latest": "monday", "nas": "../elsewhere", "nas-again": "../elsewhere", "up": "..", "monday/loop": ".."}
    for name, target in links.items():
        (tmp_path / "trays" / name).symlink_to(target)
    assert list_relative_paths(tmp_path / "trays") == ["monday/1.png", "nas/2.png"]
    (tmp_path / "trays/unmounted").symlink_to("../missing")
    with pytest.raises(FormatError, match="unmounted: is a link to"):
        expand_image_sources(tmp_path / "trays")


def test_generated_images_are_not_listed_as_photos(tmp_path):
    create_images(tmp_path, "1.png")
    save_drawing(Image.new("RGB", (4, 4)), tmp_path / "renamed drawing.jpg")
    with OutputPolicy().open_directory(tmp_path / "draft", ["images/*"]):
        create_images(tmp_path, "draft/images/1.png")
    assert list_relative_paths(tmp_path) == ["1.png"]
    assert list_relative_paths(tmp_path / "draft") == ["images/1.png"]
    with pytest.raises(ImageError, match="is a drawing that partsight made"):
        read_image(tmp_path / "renamed drawing.jpg")


@pytest.mark.parametrize(("equivalent_mm", "expected"), [(26, pytest.approx(60.1, abs=0.1)), (0, None), (None, None)])
def test_the_focal_length_is_read_from_exif(equivalent_mm, expected):
    jpeg, exif = io.BytesIO(), Image.Exif()
    if equivalent_mm is not None:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = equivalent_mm
    Image.new("RGB", (80, 60)).save(jpeg, "JPEG", exif=exif)
    assert read_photo(jpeg.getvalue(), None, min_diagonal=50).focal_length_px == expected
