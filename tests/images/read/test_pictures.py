import numpy as np
import pytest
from PIL import Image

from fedgen.errors import FedgenError
from fedgen.images.read import pictures

GREY = np.random.default_rng(0).integers(0, 256, (10, 14), dtype=np.uint8)
SHAPE = (1, 10, 14)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("rgb.bmp", Image.fromarray(GREY).convert("RGB")),
        ("opaque.png", Image.fromarray(GREY).convert("RGBA")),
        ("grey_alpha.png", Image.fromarray(GREY).convert("LA")),
        ("palette.gif", Image.fromarray(GREY).convert("P")),
        ("print.tif", Image.fromarray(GREY).convert("CMYK")),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("deep.pgm", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("big_endian.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2"))),
        ("float.tif", Image.fromarray(GREY.astype(np.float32) / 255)),
    ],
)
def test_a_grey_picture_is_the_same_however_it_was_saved(tmp_path, name, image):
    image.save(tmp_path / name)
    assert pictures.inspect(tmp_path / name) == (10, 14, False, False)
    assert np.array_equal(pictures.read(tmp_path / name, SHAPE)[0], GREY)


def test_a_deep_tiff_may_store_white_as_zero(tmp_path):
    Image.fromarray((255 - GREY).astype(np.uint16) * 257).save(
        tmp_path / "a.tif", tiffinfo={262: 0}
    )
    assert np.array_equal(pictures.read(tmp_path / "a.tif", SHAPE)[0], GREY)


@pytest.mark.parametrize("name", ["turned.png", "turned.tif"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / name, exif=exif)
    assert pictures.inspect(tmp_path / name)[:2] == (10, 14)
    assert np.array_equal(pictures.read(tmp_path / name, SHAPE)[0], GREY)


def test_what_lies_under_transparent_pixels_does_not_show(tmp_path):
    image = Image.new("RGBA", (14, 10), (255, 0, 0, 0))
    image.putpixel((0, 0), (0, 0, 0, 255))
    image.save(tmp_path / "a.png")
    assert not pictures.inspect(tmp_path / "a.png").is_colour
    assert pictures.read(tmp_path / "a.png", SHAPE).flatten().tolist() == [0] + [255] * 139


def test_colour_survives_resizing(tmp_path):
    Image.new("RGB", (50, 31), (200, 100, 0)).save(tmp_path / "a.png")
    assert pictures.inspect(tmp_path / "a.png").is_colour
    assert (pictures.read(tmp_path / "a.png", (3, 8, 8)).T == (200, 100, 0)).all()


def test_twelve_bit_values_are_noticed(tmp_path):
    Image.fromarray(GREY.astype(np.uint16) * 16).save(tmp_path / "a.png")
    assert pictures.inspect(tmp_path / "a.png").is_dim_16_bit


def test_values_with_no_known_white_are_refused(tmp_path):
    Image.fromarray(GREY.astype(np.float32) - 100).save(tmp_path / "a.tif")
    with pytest.raises(FedgenError, match="from 0 to 1"):
        pictures.inspect(tmp_path / "a.tif")


def test_a_huge_jpeg_is_decoded_at_reduced_size(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "_DECODED_PIXELS", 5000)
    Image.new("RGB", (800, 400), (200, 100, 0)).save(tmp_path / "a.jpg")
    assert pictures.inspect(tmp_path / "a.jpg") == (50, 100, True, False)
    assert np.allclose(pictures.read(tmp_path / "a.jpg", (3, 8, 8)).T, (200, 100, 0), atol=2)


def test_a_very_wide_jpeg_is_reduced_too(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "_DECODED_PIXELS", 5000)
    Image.new("L", (16000, 32)).save(tmp_path / "a.jpg")
    assert pictures.inspect(tmp_path / "a.jpg")[:2] == (4, 2000)
