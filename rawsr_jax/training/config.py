"""The default training config. A file in `configs/` changes only what differs."""

import copy

from ml_collections import ConfigDict

from rawsr_jax.errors import InputError
from rawsr_jax.ops.conditions import CONDITIONS


def default_config(model: str = "fast", **settings: object) -> ConfigDict:
    """A recipe for real cameras, for `model` built with `settings`."""
    config = ConfigDict()
    config.model = model
    config.settings = ConfigDict(settings)
    config.seed = 0
    config.start_from = ""  # weights to fine-tune or to grow: a shipped name or a file

    config.photos = ""  # a folder of photographs
    config.validation = ""  # a folder of photographs to validate on; if empty, some of the scenes are held out
    config.generated = 0.0  # share of examples that are generated subjects, when the scenes are not a data set's
    config.generated_uses = 8  # captures of each. Drawing one takes as long as learning from it on a CPU
    config.dataset = ""  # a built data set: "blind" or "non_blind" in `data_dir`, or a build's own folder
    config.data_dir = ""  # TFDS's usual folder if empty
    config.conditions = "real"  # a key of `ops.CONDITIONS`; empty takes the data set's
    config.pipeline = ConfigDict({"bicubic": False, "uniform_noise": False, "after_gamma": False})
    config.vary_scenes = True  # in exposure and saturation, with more of the detailed crops
    config.vary_style = False  # give target and reference a random look
    config.crop = 80  # raw pixels a side
    config.batch_size = 6  # over all devices

    config.loss = "rms"  # or "l1"
    config.border = 0  # output pixels that the loss leaves out
    config.grid_penalty = 1.0  # on the part of the error that repeats with the mosaic, or is a weave or a tint
    config.optimizer = "muon"  # or "adam"
    config.learning_rate = 2e-3
    config.schedule = "linear"  # warm-up, then down to zero; or "paper"
    config.weight_decay = 0.02
    config.clip = 0.5  # largest norm of the whole gradient; 0 for none
    config.average = 0.998  # decay of the weights' moving average; 0 for none
    config.half_precision = False  # train `fast`'s convolutions in bfloat16 on an accelerator

    config.steps = 100_000
    config.minutes = 0.0  # if set, the run and its schedule end by the clock, should that come first
    config.log_every = 200
    config.checkpoint_every = 2_000  # also validates and exports
    config.validation_size = 64
    return config.lock()


def fast_config(sensor: str = "bayer") -> ConfigDict:
    """The shipped model's recipe, with a batch for a CPU. The other sensors start from the Bayer weights."""
    sizes = {"width": 32, "inner_width": 64, "inner": 3, "coarse": 2, "late": 1, "blur_terms": 7}
    full_color = {"bypass": True, "back_projection": True} if sensor == "linear" else {}
    config = default_config("fast", **sizes, **full_color, sensor=sensor)
    config.update(border=4, generated=0.2, batch_size=16, learning_rate=1.8e-3, grid_penalty=1.5, average=0.999)
    if sensor != "bayer":
        config.update(start_from="fast", conditions=f"real_{sensor}", crop=72, batch_size=8, learning_rate=1.2e-3)
    return config


def paper_config(model: str = "dual", **settings: object) -> ConfigDict:
    """The recipe of Xu, Ma and Sun's section 4.1, for `model` built with `settings`."""
    config = default_config(model, **settings)
    config.update(dataset="blind", conditions="", vary_scenes=False, crop=256, batch_size=6, steps=80_000)
    config.update(loss="l1", optimizer="adam", learning_rate=2e-4, schedule="paper", weight_decay=0.0, average=0.0)
    config.update(clip=0.0, grid_penalty=0.0, validation_size=16)
    return config


def trial_config(config: ConfigDict) -> ConfigDict:
    """A minute's run of the same model on procedural scenes."""
    trial = copy.deepcopy(config)
    trial.update(dataset="", conditions=config.conditions or config.dataset, crop=32, validation_size=4, log_every=10)
    trial.steps = min(config.steps, 20)
    return trial


def check_config(config: ConfigDict) -> None:
    """Refuse settings that cannot work, by name."""
    choices = {
        "conditions": ("", *CONDITIONS),
        "loss": ("rms", "l1"),
        "optimizer": ("muon", "adam"),
        "schedule": ("linear", "paper"),
    }
    for key, allowed in choices.items():
        if config[key] not in allowed:
            raise InputError(f"config.{key} must be one of {', '.join(filter(None, allowed))}, not {config[key]!r}")
    counts = ("crop", "batch_size", "generated_uses", "steps", "log_every", "checkpoint_every", "validation_size")
    for key in (*counts, "learning_rate"):
        if not config[key] > 0:
            raise InputError(f"config.{key} must be positive, not {config[key]}")
    if config.minutes < 0 or not 0 <= config.average < 1:
        raise InputError("config.minutes must not be negative, and config.average must be at least 0 and under 1")
    if config.clip < 0 or not 0 <= config.generated <= 1:
        raise InputError("config.clip must not be negative, and config.generated must be from 0 to 1")
    if config.generated and config.dataset and not config.photos:
        raise InputError("config.generated must be 0 with a data set, whose scenes come with their own cameras")
    if config.border % 4 or not 0 <= config.border < config.crop:
        raise InputError("config.border must be a multiple of 4, and smaller than config.crop")
