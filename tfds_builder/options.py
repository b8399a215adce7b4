"""What decides a build."""

from dataclasses import dataclass

from rawsr_jax.errors import InputError


@dataclass(frozen=True)
class Options:
    """The flags of `python -m tfds_builder`. docs/dataset.md describes each."""

    source: tuple[str, ...]
    test_source: tuple[str, ...] = ()
    targets: str = ""
    train_list: str = ""
    test_list: str = ""
    make: str = ""
    test_share: float = 0.1
    max_noise: float = 0.04
    min_sharpness: float = 0.4  # real raws in focus measured 0.53 to 0.96, and under 0.2 once blurred by a pixel
    tile: int = 576
    test_size: int = 2048
    shard_megabytes: int = 128
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.source:
            raise InputError("name a folder of raws with --source, or for `tfds build` with --manual_dir")
        if not 0 <= self.test_share <= 1:
            raise InputError(f"test_share must be from 0 to 1, not {self.test_share}")
        if min(self.tile, self.test_size) < 64 or self.shard_megabytes < 1 or self.seed < 0:
            raise InputError("tile and test_size must be at least 64, shard_megabytes at least 1, and seed at least 0")
