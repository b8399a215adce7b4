"""Open pipelines from a raw to a 16-bit TIFF of twice the size: python peers.py lanczos|network RAW OUT

This runs in the peers' own environment: rawpy, opencv-python-headless, tifffile, and for `network`, torch and spandrel.
The networks have random weights, which cost the same time as trained ones.
"""

import itertools
import sys
import time
from typing import Any

import cv2
import numpy as np
import rawpy
import tifffile

TILE, OVERLAP = 256, 8


def fastest_network() -> tuple[Any, Any]:
    """Real-ESRGAN's compact network or SPAN, in float32 or bfloat16: whichever runs a small tile soonest."""
    import torch
    from spandrel.architectures.Compact import Compact
    from spandrel.architectures.SPAN import SPAN

    candidates = []
    makers = (lambda: Compact(num_feat=64, num_conv=16, upscale=2), lambda: SPAN(num_in_ch=3, num_out_ch=3, upscale=2))
    for make, dtype in itertools.product(makers, (torch.float32, torch.bfloat16)):
        network = make().eval().to(dtype=dtype, memory_format=torch.channels_last)
        tile = torch.rand(1, 3, 96, 96, dtype=dtype).contiguous(memory_format=torch.channels_last)
        for _ in range(2):
            start = time.perf_counter()
            network(tile)
        candidates.append((time.perf_counter() - start, network, dtype))
    _, network, dtype = min(candidates, key=lambda candidate: candidate[0])
    print(f"{type(network).__name__} in {dtype}", file=sys.stderr)
    return network, dtype


def by_network(rgb: np.ndarray) -> np.ndarray:
    """Enlarge uint16 RGB in overlapping tiles."""
    import torch

    torch.set_grad_enabled(False)
    (network, dtype), (height, width, _) = fastest_network(), rgb.shape
    result = np.empty((2 * height, 2 * width, 3), np.uint16)
    padded = np.pad(rgb, ((OVERLAP,) * 2, (OVERLAP,) * 2, (0, 0)), "reflect")
    for y, x in itertools.product(range(0, height, TILE), range(0, width, TILE)):
        tile = torch.from_numpy(padded[y : y + TILE + 2 * OVERLAP, x : x + TILE + 2 * OVERLAP] / np.float32(65535))
        enlarged = network(tile[None].permute(0, 3, 1, 2).to(dtype))[0].permute(1, 2, 0).float().clamp(0, 1)
        inner = slice(2 * OVERLAP, -2 * OVERLAP)
        result[2 * y : 2 * (y + TILE), 2 * x : 2 * (x + TILE)] = enlarged[inner, inner].numpy() * 65535
    return result


def main() -> None:
    """Develop with AHD, enlarge, and write."""
    method, source, destination = sys.argv[1:]
    with rawpy.imread(source) as raw:
        rgb = raw.postprocess(use_camera_wb=True, no_auto_bright=True, output_bps=16)
    enlarged = (
        by_network(rgb) if method == "network" else cv2.resize(rgb, None, fx=2, fy=2, interpolation=cv2.INTER_LANCZOS4)
    )
    tifffile.imwrite(destination, enlarged, photometric="rgb")


if __name__ == "__main__":
    main()
