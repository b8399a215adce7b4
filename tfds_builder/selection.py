"""Which photographs a build takes, in which split, and why it skips the rest."""

import collections
import dataclasses
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rawsr_jax.errors import InputError
from rawsr_jax.io.files import IMAGE_SUFFIXES, RAW_SUFFIXES, file_digest, find_files
from rawsr_jax.training.dataset import FORMAT_VERSION
from tfds_builder.options import Options
from tfds_builder.truth import load_target, load_truth

_PATHS = ("source", "test_source", "targets", "train_list", "test_list")


@dataclass(frozen=True)
class Photo:
    """One file of a source. `skipped` gives the reason if it is left out."""

    name: str  # its path within its source folder
    path: Path
    digest: str
    split: str
    target: Path | None = None
    skipped: str = ""
    shape: tuple[int, int] = (0, 0)
    noise: float | None = None
    sharpness: float | None = None

    def seed(self, options: Options) -> int:
        """For its camera and its test capture."""
        return int(hashlib.sha256(f"{options.seed} {self.digest}".encode()).hexdigest()[:7], 16)


def list_photos(options: Options) -> list[Photo]:
    """Every file of the sources, with its split. Nothing is decoded yet."""
    lists = {
        split: _read_list(path) for split, path in (("test", options.test_list), ("train", options.train_list)) if path
    }
    if both := lists.get("test", set()) & lists.get("train", set()):
        raise InputError(f"{min(both)} is in both the training list and the test list")
    targets = {_key(path): path for path in _find(options.targets, IMAGE_SUFFIXES)} if options.targets else None
    photos: list[Photo] = []
    first_with: dict[str, str] = {}
    tested: set[str] = set()
    # The test sources come first, so that a copy of a test photograph among the others is the one left out.
    for folder, fixed in [*((f, "test") for f in options.test_source), *((f, "") for f in options.source)]:
        paths = _find(folder, RAW_SUFFIXES | IMAGE_SUFFIXES)
        raws = {path.with_suffix("") for path in paths if path.suffix.lower() in RAW_SUFFIXES}
        for path in paths:
            name, digest, key = path.relative_to(folder).as_posix(), file_digest(path), _key(path)
            split = fixed or _split(key, lists, options)
            reasons = {
                "it is a rendering of the raw beside it": path.suffix.lower() in IMAGE_SUFFIXES
                and path.with_suffix("") in raws,
                f"it is a copy of {first_with.get(digest)}": digest in first_with,
                "a test photograph has its name": split == "train" and key in tested,
                "it is in neither list": not split,
                "it has no retouched target": targets is not None and key not in targets,
            }
            skipped = next((reason for reason, holds in reasons.items() if holds), "")
            first_with.update({} if skipped else {digest: name})
            tested.update([key] if fixed else [])
            photos.append(Photo(name, path, digest, split, (targets or {}).get(key), skipped))
    if missing := set().union(*lists.values()) - {_key(photo.path) for photo in photos}:
        raise InputError(f"{len(missing)} listed name(s) match no file in the source, such as {min(missing)!r}")
    return photos


def public_options(options: Options) -> dict[str, object]:
    """The options that are not paths."""
    return {key: value for key, value in dataclasses.asdict(options).items() if key not in _PATHS}


def build_digest(photos: list[Photo], options: Options) -> str:
    """Changes with any file's contents, name or split, and with any option."""
    files = [(p.name, p.digest, p.split, p.skipped, p.target and file_digest(p.target)) for p in photos]
    return hashlib.sha256(json.dumps([FORMAT_VERSION, public_options(options), files]).encode()).hexdigest()


def screen(photos: list[Photo], options: Options) -> list[Photo]:
    """Open and measure each photograph."""

    def check(photo: Photo) -> Photo:
        if photo.skipped:
            return photo
        try:
            truth = load_truth(photo.path, photo.seed(options))
            photo = dataclasses.replace(photo, noise=truth.noise, sharpness=truth.sharpness)
            if options.make.lower() not in truth.make.lower():
                raise InputError(f"its make is {truth.make or 'not stated'}")
            if truth.noise is not None and truth.noise > options.max_noise:
                raise InputError(f"it is noisy: {truth.noise:.3f}, over {options.max_noise}")
            if truth.sharpness is not None and truth.sharpness < options.min_sharpness:
                raise InputError(f"it is blurred: {truth.sharpness:.2f}, under {options.min_sharpness}")
            if photo.target:
                try:
                    truth = load_target(photo.target, truth)[0]
                except InputError as error:
                    raise InputError(f"its target {photo.target.name} cannot be used: {error}") from error
            least = options.tile if photo.split == "train" else 64
            if min(truth.linear.shape[:2]) < least:
                raise InputError(f"its true image is under {least} pixels a side; --tile sets that for training")
        except InputError as error:
            return dataclasses.replace(photo, skipped=str(error))
        return dataclasses.replace(photo, shape=truth.linear.shape[:2])

    with ThreadPoolExecutor(2) as pool:
        screened = list(pool.map(check, photos))
    if all(photo.skipped for photo in screened):
        common = collections.Counter(photo.skipped for photo in screened).most_common(1)
        raise InputError("the source has no usable photograph" + "".join(f" ({n} of them: {why})" for why, n in common))
    return screened


def _split(key: str, lists: dict[str, set[str]], options: Options) -> str:
    """With one list, the rest go to the other split. With none, a hash of the name decides."""
    if lists:
        rest = "".join({"train", "test"} - lists.keys())
        return next((split for split, names in lists.items() if key in names), rest)
    draw = int(hashlib.sha256(f"{options.seed} {key}".encode()).hexdigest()[:8], 16) / 16**8
    return "test" if draw < options.test_share and not options.test_source else "train"


def _key(path: Path) -> str:
    """What names a photograph: the same for its raw, its JPEG and its retouching."""
    return (path.stem if path.suffix.lower() in RAW_SUFFIXES | IMAGE_SUFFIXES else path.name).lower()


def _read_list(path: str) -> set[str]:
    try:
        lines = [line.strip().strip('"') for line in Path(path).read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    return {_key(Path(line.replace("\\", "/"))) for line in lines if line and not line.startswith("#")}


def _find(folder: str, suffixes: frozenset[str]) -> list[Path]:
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder")
    return find_files(Path(folder), suffixes)
