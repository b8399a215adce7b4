"""Scenes and DNG files for the tests, made without the product."""

import functools
import io
import struct

import numpy as np
import rawpy
import skimage.data
import tifffile
from PIL import Image
from scipy import ndimage

SRGB_TO_XYZ = np.array([[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]])
SRGB_TO_CAMERA = np.array([[0.68, 0.27, 0.05], [0.09, 0.74, 0.17], [0.03, 0.25, 0.72]])
GAINS = np.array([2.0, 1.0, 1.6])
MATRIX = np.linalg.inv(SRGB_TO_CAMERA)
CELLS = {"RGGB": [[0, 1], [1, 2]], "BGGR": [[2, 1], [1, 0]], "GRBG": [[1, 0], [2, 1]], "GBRG": [[1, 2], [0, 1]]}
X_TRANS = [["RGB".index(c) for c in row] for row in ("GGRGGB", "GGBGGR", "BRGRBG", "GGBGGR", "GGRGGB", "RBGBRG")]


@functools.cache
def scene(height=192, width=256, name="astronaut", soft=0.0):
    """(H, W, 3) sRGB in 0.03..0.93."""
    image = np.asarray(Image.fromarray(getattr(skimage.data, name)()).resize((width, height), Image.LANCZOS)) / 255
    return 0.03 + 0.9 * ndimage.gaussian_filter(image, (soft, soft, 0))


def linear(srgb):
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def encoded(values):
    values = np.clip(values, 0, 1)
    return np.where(values <= 0.0031308, 12.92 * values, 1.055 * values ** (1 / 2.4) - 0.055)


def sensed(srgb):
    """What the test camera measures."""
    return linear(srgb) @ SRGB_TO_CAMERA.T / GAINS


def halved(image):
    return image.reshape(len(image) // 2, 2, -1, 2, *image.shape[2:]).mean((1, 3))


def tiled(cell, shape):
    return np.tile(cell, [-(-n // m) for n, m in zip(shape, np.shape(cell))])[: shape[0], : shape[1]]


def mosaicked(rgb, cell=CELLS["RGGB"]):
    return np.take_along_axis(rgb, tiled(cell, rgb.shape)[..., None], -1)[..., 0]


def captured(srgb):
    """Sensor values at half the size, through a decent lens."""
    return halved(ndimage.gaussian_filter(sensed(srgb), (0.6, 0.6, 0)))


def psnr(a, b):
    a, b = (np.asarray(x) / (np.iinfo(x.dtype).max if x.dtype.kind == "u" else 1) for x in (a, b))
    return -10 * np.log10(np.mean((a - b) ** 2) + 1e-20)


def tone_psnr(a, b):
    """PSNR without the finest detail, to judge colour apart from restoration."""
    a, b = (x / (np.iinfo(x.dtype).max if x.dtype.kind == "u" else 1) for x in (a, b))
    return psnr(ndimage.gaussian_filter(a - b, 3, axes=(0, 1)), 0 * a)


def rational(code, values, signed=False):
    pairs = [n for value in np.ravel(values) for n in (round(value * 10**5), 10**5)]
    return (code, "2i" if signed else "2I", len(pairs) // 2, pairs)


def opcode_list(code, *opcodes):
    data = struct.pack(">I", len(opcodes))
    data += b"".join(struct.pack(">4I", kind, 0x01030000, 0, len(body)) + body for kind, body in opcodes)
    return (code, 7, len(data), data)


def write_dng(
    path, values, cell=CELLS["RGGB"], *, black=256, white=16383, orientation=1, gains=GAINS, preview=None,
    from_srgb=SRGB_TO_CAMERA / GAINS[:, None], main=(), tags=(),
):  # fmt: skip
    """`values` are (H, W, C) in 0..1. They are mosaicked by `cell` unless that is None."""
    first = [(271, "s", 0, "Testcam"), (272, "s", 0, "T1"), (274, "H", 1, orientation), (50706, "B", 4, (1, 4, 0, 0))]
    first += [(50708, "s", 0, "Testcam T1"), *main]
    if from_srgb is not None:
        first += [rational(50721, from_srgb @ np.linalg.inv(SRGB_TO_XYZ), signed=True), (50778, "H", 1, 21)]
    if gains is not None:
        first.append(rational(50728, 1 / np.asarray(gains)))
    if cell is None:
        data, own = (values * 65535).squeeze(), [(50717, "I", values.shape[2], (65535,) * values.shape[2])]
        layout = {"photometric": "rgb" if values.shape[2] > 1 else "minisblack"}
    else:
        blacks = np.broadcast_to(black, (2, 2))
        data = np.clip(mosaicked(values, cell) * (white - blacks.max()) + tiled(blacks, values.shape), 0, white)
        own = [(33421, "H", 2, np.shape(cell)), (33422, "B", np.size(cell), np.ravel(cell).tolist())]
        own += [(50713, "H", 2, (2, 2)), (50714, "H", 4, blacks.ravel().tolist()), (50717, "I", 1, white)]
        layout = {"photometric": "cfa"}
    data = np.rint(np.clip(data, 0, 65535)).astype(np.uint16)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        if preview is not None:
            options = {"compression": "jpeg"} if len(preview) > 48 else {}  # a small one is a bitmap, as in cameras
            tiff.write(as_uint8(preview), photometric="rgb", subfiletype=1, subifds=1, metadata=None, extratags=first,
                       rowsperstrip=len(preview), **options)  # fmt: skip
        tiff.write(data, metadata=None, extratags=[*(first if preview is None else ()), *own, *tags], **layout)
    if cell is None:
        with tifffile.TiffFile(path, mode="r+") as tiff:
            page = tiff.pages.first if preview is None else tiff.pages.first.pages[0].aspage()
            page.tags["PhotometricInterpretation"].overwrite(34892)
    return path


def as_uint8(srgb):
    return np.rint(np.clip(srgb, 0, 1) * 255).astype(np.uint8)


def save(path, srgb, **options):
    Image.fromarray(as_uint8(srgb)).save(path, **({"quality": 95} if path.suffix.lower() == ".jpg" else {}) | options)
    return path


def libraw(path, **options):
    """LibRaw's neutral rendering, in 0..1."""
    defaults = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0, "output_bps": 16}
    with rawpy.imread(io.BytesIO(path.read_bytes())) as raw:
        return encoded(raw.postprocess(gamma=(1, 1), **{**defaults, **options}) / 65535)


def styled(srgb):
    """A punchy picture style."""
    grey = srgb.mean(-1, keepdims=True)
    vivid = np.clip(grey + 1.25 * (srgb - grey), 0, 1) ** 0.85
    return 0.6 * vivid + 0.4 * (0.5 - 0.5 * np.cos(np.pi * vivid))


def write_stored(path, data, cell=CELLS["RGGB"], *, tags=(), **layout):
    """A DNG of (H, W) `data` as it stands. `tags` replace the usual ones."""
    usual = [
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Testcam T1"),
        (50778, "H", 1, 21),
        rational(50728, 1 / GAINS),
    ]
    usual += [rational(50721, SRGB_TO_CAMERA / GAINS[:, None] @ np.linalg.inv(SRGB_TO_XYZ), signed=True)]
    usual += [(33421, "H", 2, np.shape(cell)), (33422, "B", np.size(cell), np.ravel(cell).tolist())]
    tags = list({tag[0]: tag for tag in (*usual, *tags)}.values())
    tifffile.imwrite(path, data, photometric="cfa", metadata=None, extratags=tags, **layout)
    return path


def read_linear(path):
    """A DNG result's values in 0..1, and the tags of its first directory and of its raw image."""
    with tifffile.TiffFile(path) as tiff:
        image = tiff.pages.first.pages[0].aspage()
        tags = {tag.code: tag.value for page in (tiff.pages.first, image) for tag in page.tags}
        return image.asarray() / tags[50717][0], tags
