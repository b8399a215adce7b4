"""Reading ordinary images, upright and at their own depth."""

import io
from dataclasses import dataclass, field, replace
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from rawsr_jax.errors import InputError
from rawsr_jax.frame import MAX_PIXELS
from rawsr_jax.io import png_color, profiles
from rawsr_jax.io.profiles import ColorSpace

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ADOBE_INTEROP_INDEX = "R03"
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)  # Pillow's is 89 MP


@dataclass(frozen=True)
class Picture:
    """(H, W, C) upright pixels as uint8, uint16 or float32, in `mode` "gray", "rgb" or "cmyk", with any alpha last."""

    pixels: np.ndarray
    mode: str
    alpha: bool = False
    icc: bytes | None = None
    premultiplied: bool = False
    turned: bool = False  # by an orientation tag
    color_chunks: dict[bytes, bytes] = field(default_factory=dict)  # of a PNG

    def space(self) -> ColorSpace:
        """The output colour space that holds this picture's colours."""
        return profiles.identify(self.icc) if self.icc and self.mode == "rgb" else profiles.SRGB

    def rgb(self, space: ColorSpace = profiles.SRGB) -> np.ndarray:
        """(H, W, 3) float32 in 0..1, encoded in `space`. A picture without a profile is taken as sRGB."""
        colors = self.pixels[..., :-1] if self.alpha else self.pixels
        if self.icc == space.icc:
            return np.clip(to_float(colors), 0, 1)
        if self.icc:
            return profiles.convert(colors, self.icc, space)
        values = np.clip(to_float(colors), 0, 1)
        if self.mode == "cmyk":
            values = (1 - values[..., :3]) * (1 - values[..., 3:])
        values = np.broadcast_to(values, (*values.shape[:2], 3))
        return values if space == profiles.SRGB else profiles.convert(values, profiles.SRGB.icc, space)


def to_float(pixels: np.ndarray) -> np.ndarray:
    """Any depth to float32, with an integer type's range as 0..1."""
    return pixels.astype(np.float32) / np.float32(np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1)


def to_integer(values: np.ndarray, dtype: type[np.unsignedinteger] = np.uint8) -> np.ndarray:
    """0..1 to the nearest values of an integer type."""
    return np.rint(np.clip(values, 0, 1) * np.iinfo(dtype).max).astype(dtype)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (H, W, ...) stored pixels, turned as an EXIF orientation of 1 to 8 says."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def check_size(height: int, width: int) -> None:
    """Refuse an image from its header, before any memory is spent on it."""
    if height * width > MAX_PIXELS:
        raise InputError(f"it has {height * width / 1e6:.0f} MP, over the limit of {MAX_PIXELS // 10**6} MP")


def read_image(source: Path | bytes, at_least: int | None = None) -> Picture:
    """Decode a PNG, JPEG, TIFF or WebP. With `at_least`, a large JPEG may be reduced to about that size."""
    data = source if isinstance(source, bytes) else source.read_bytes()
    try:
        picture, orientation = _decode_tiff(data) if data[:4] in _TIFF_MAGIC else _decode(data, at_least)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"it is over the limit of {MAX_PIXELS // 10**6} MP") from None
    except Image.UnidentifiedImageError:
        raise InputError("it is not a PNG, JPEG, TIFF or WebP image" if data else "the file is empty") from None
    except Exception as error:  # each codec has errors of its own for damaged data
        raise InputError(f"the image is damaged or truncated ({error})") from error
    if picture.pixels.dtype.kind == "f" and not np.isfinite(picture.pixels).all():
        raise InputError("it holds values that are not finite")
    return replace(picture, pixels=upright(picture.pixels, orientation), turned=orientation in range(2, 9))


def _decode(data: bytes, at_least: int | None) -> tuple[Picture, int]:
    with Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "WEBP"]) as image:
        check_size(image.height, image.width)
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise InputError("it is an animation; save the frame that you want as a still image")
        if at_least:
            image.draft(None, (at_least, at_least))
        exif, icc = image.getexif(), image.info.get("icc_profile")
        mode = "cmyk" if image.mode == "CMYK" else "gray" if Image.getmodebase(image.mode) == "L" else "rgb"
        if image.format == "PNG":  # Pillow would reduce 16 bits to 8
            pixels = np.atleast_3d(imagecodecs.png_decode(data))
            mode = "gray" if pixels.shape[-1] < 3 else "rgb"
        else:
            pixels = np.atleast_3d(np.asarray(image))
        if not icc and mode == "rgb" and ExifTags.IFD.Interop in exif.get_ifd(ExifTags.IFD.Exif):
            adobe = exif.get_ifd(ExifTags.IFD.Interop).get(1) == _ADOBE_INTEROP_INDEX
            icc = profiles.COLOR_SPACES["adobe"].icc if adobe else None
        alpha = mode != "cmyk" and pixels.shape[-1] in (2, 4)
        chunks = png_color.color_chunks(data) if image.format == "PNG" else {}
        return Picture(pixels, mode, alpha, icc, color_chunks=chunks), exif.get(ExifTags.Base.Orientation, 1)


def _decode_tiff(data: bytes) -> tuple[Picture, int]:
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        check_size(page.imagelength, page.imagewidth)
        if page.is_dng:
            raise InputError("it is a raw file; use `rawsr upscale`")
        if sum(not other.aspage().subfiletype & 5 for other in tiff.pages) > 1:  # thumbnails and masks are not pages
            raise InputError("it has several pages; save the page that you want as its own file")
        kind, pixels = tifffile.PHOTOMETRIC(page.photometric).name, page.asarray()
        pixels = np.moveaxis(pixels, 0, -1) if page.axes[0] == "S" else np.atleast_3d(pixels)
        if kind == "PALETTE" and page.colormap is not None:
            kind, pixels = "RGB", to_integer(page.colormap.T / 65535)[pixels[..., 0].astype(np.uint16)]
        elif pixels.dtype.kind == "f":
            pixels = pixels.astype(np.float32)
        elif pixels.dtype.kind == "i" or page.bitspersample > 16:
            raise InputError(f"its {pixels.dtype} samples are not supported; save it as 8 or 16 bits, or as float")
        elif page.bitspersample not in (8, 16):
            pixels = to_integer(pixels / (2**page.bitspersample - 1), np.uint8 if page.bitspersample < 8 else np.uint16)
        if kind == "MINISWHITE":
            kind, pixels = "MINISBLACK", (1 - pixels if pixels.dtype.kind == "f" else ~pixels)
        modes = {"MINISBLACK": ("gray", 1), "RGB": ("rgb", 3), "SEPARATED": ("cmyk", 4)}
        if kind == "YCBCR" and page.compression == tifffile.COMPRESSION.JPEG:
            kind = "RGB"  # the JPEG decoder has converted it
        if kind not in modes or not 0 <= pixels.shape[-1] - modes[kind][1] <= 1:
            raise InputError(f"its colour model ({kind}, {pixels.shape[-1]} channels) is not supported; save it as RGB")
        mode, colors = modes[kind]
        premultiplied = tuple(page.extrasamples) == (tifffile.EXTRASAMPLE.ASSOCALPHA,)
        picture = Picture(pixels, mode, pixels.shape[-1] > colors, page.iccprofile, premultiplied)
        return picture, int(page.tags.valueof("Orientation", 1))
