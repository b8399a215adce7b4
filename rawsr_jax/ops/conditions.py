"""The conditions under which captures are simulated: the paper's two, and those of real cameras."""

from dataclasses import dataclass, replace

from rawsr_jax.ops.optics import Lens

HISTORIES = ("merged", "demosaiced", "reduced", "monochrome")


@dataclass(frozen=True)
class Condition:
    """Ranges from which one kind of capture is drawn. Lengths are in high-resolution pixels."""

    radius: tuple[float, float]  # of the defocus disk, at most 5
    motion: tuple[float, float]  # largest extent of the shake, at most 11; 1 is none
    shot: tuple[float, float]  # the paper's sigma 1
    read: tuple[float, float]  # the paper's sigma 2
    flawed: float = 0.0  # share of captures with unequal greens, banding and bad pixels
    weight: float = 1.0  # in a mixture
    lens: Lens | None = None  # what blurs besides the disk and the shake


@dataclass(frozen=True)
class FullColor(Condition):
    """A capture that is stored without a mosaic. `history` is how it came to have all its colours.

    A phone has "merged" a burst, a converter has "demosaiced" it, a camera has "reduced" it, or it is "monochrome".
    """

    history: str = "merged"


_BARE = Lens(filtered=(0, 0))  # no X-Trans or monochrome sensor has an anti-aliasing filter, nor has a phone
_BLIND = Condition(radius=(1, 5), motion=(3, 11), shot=(0, 1e-2), read=(0, 1e-3))
CONDITIONS: dict[str, tuple[Condition, ...]] = {
    "blind": (_BLIND,),
    "non_blind": (Condition((5, 5), (1, 1), _BLIND.shot, _BLIND.read),),
    "real": (
        Condition((0, 1.3), (1, 1), (2e-3, 1.4e-2), (0, 8e-4), flawed=0.7, weight=0.36, lens=Lens()),  # base ISO
        Condition((0, 2.5), (1, 5), (4e-3, 3e-2), (0, 2e-3), flawed=0.7, weight=0.08, lens=Lens()),  # in a hurry
        Condition((0, 1.3), (1, 1), (2.5e-2, 7e-2), (1e-3, 1.3e-2), flawed=0.8, weight=0.12, lens=Lens()),  # high ISO
        Condition((0, 2.5), (1, 5), (4e-2, 1.1e-1), (2e-3, 2e-2), flawed=0.8, weight=0.03, lens=Lens()),  # the highest
        # Disks alone: a frame that was binned or sharpened in the camera, and the paper's range.
        Condition((0.5, 1.6), (1, 1), (1e-3, 1e-2), (0, 5e-4), flawed=0.1, weight=0.16),
        Condition((0.7, 2.3), (1, 1), (1.5e-2, 5e-2), (5e-4, 5e-3), flawed=0.1, weight=0.08),
        replace(_BLIND, weight=0.17),
    ),
    "real_xtrans": (
        Condition((0, 1.3), (1, 1), (2e-3, 1.4e-2), (0, 8e-4), flawed=0.5, weight=0.55, lens=_BARE),
        Condition((0, 2.5), (1, 5), (4e-3, 3e-2), (0, 2e-3), flawed=0.5, weight=0.1, lens=_BARE),
        Condition((0, 1.3), (1, 1), (2.5e-2, 1e-1), (1e-3, 1.8e-2), flawed=0.8, weight=0.17, lens=_BARE),
        Condition((0.5, 1.6), (1, 1), (1e-3, 1e-2), (0, 5e-4), flawed=0.1, weight=0.13),
        Condition((0.7, 4), (1, 3), (1e-3, 5e-2), (0, 5e-3), flawed=0.1, weight=0.05),
    ),
    "real_linear": (
        FullColor((0, 1.3), (1, 1), (2e-3, 1.4e-2), (0, 8e-4), weight=0.32, lens=_BARE),
        FullColor((0, 2.5), (1, 5), (1e-2, 9e-2), (0, 1.5e-2), weight=0.12, lens=_BARE),
        FullColor((0, 1.3), (1, 1), (2e-3, 1.4e-2), (0, 8e-4), weight=0.16, lens=Lens(), history="demosaiced"),
        FullColor((0, 2.5), (1, 3), (1e-2, 7e-2), (0, 1e-2), weight=0.08, lens=Lens(), history="demosaiced"),
        FullColor((0, 1.5), (1, 1), (0, 1e-2), (0, 5e-4), weight=0.18, history="reduced"),
        FullColor((0, 2.5), (1, 1), (1e-2, 5e-2), (0, 5e-3), weight=0.04, history="reduced"),
        FullColor((0, 1.3), (1, 1), (2e-3, 1.4e-2), (0, 8e-4), weight=0.06, lens=_BARE, history="monochrome"),
        FullColor((0, 2.5), (1, 3), (1e-2, 9e-2), (0, 1.5e-2), weight=0.04, lens=_BARE, history="monochrome"),
    ),
}
CONDITIONS["real_and_blind"] = (*CONDITIONS["real"], replace(_BLIND, weight=0.66))  # half are the paper's
# A third are reduced. What lies beyond the pixels of one that is sharp takes many examples to learn.
CONDITIONS["real_linear_and_sharp"] = (
    *CONDITIONS["real_linear"],
    FullColor((0, 0.9), (1, 1), (0, 6e-3), (0, 3e-4), weight=0.17, history="reduced"),
)
CONDITIONS["real_reduced"] = (  # over half are
    *CONDITIONS["real_linear"],
    FullColor((0, 0.8), (1, 1), (0, 5e-3), (0, 2e-4), weight=0.7, history="reduced"),
)
CONDITIONS["real_binned"] = (  # as many, and most of those are clean and blurred by the pixel alone
    *CONDITIONS["real_linear"],
    FullColor((0, 0.6), (1, 1), (0, 2e-3), (0, 1e-4), weight=0.7, history="reduced"),
)
