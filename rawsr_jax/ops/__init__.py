"""Pure functions on arrays, written for one image with channels last. They jit and vmap."""

from rawsr_jax.ops.ahd import AHD_HALO, demosaic_ahd
from rawsr_jax.ops.back_projection import back_project
from rawsr_jax.ops.bayes import (
    Posterior,
    Prior,
    apply_filter,
    convolve_packed,
    covariances,
    solve,
    window_filter,
)
from rawsr_jax.ops.blur import binomial, convolve, disk_kernel, downsample, motion_kernel
from rawsr_jax.ops.capture import (
    Degradation,
    Pipeline,
    blur_margin,
    capture,
    develop,
    draw_degradation,
)
from rawsr_jax.ops.cfa import (
    balance_mosaic,
    bayer_masks,
    bin_mosaic,
    depth_to_space,
    halve_plane,
    pack,
    pad_mosaic,
    planes_to_rgb,
    rgb_to_mosaic,
    rgb_to_planes,
    site_colors,
    space_to_depth,
    unpack,
)
from rawsr_jax.ops.color import (
    Camera,
    Values,
    camera_to_srgb,
    decode,
    draw_camera,
    encode,
    lift_to_white,
    linear_to_root,
    linear_to_srgb,
    mix_colors,
    mix_planes,
    render_planes,
    root_slope,
    root_to_linear,
    srgb_to_camera,
    srgb_to_linear,
)
from rawsr_jax.ops.conditions import CONDITIONS, Condition, FullColor
from rawsr_jax.ops.defects import GREEN_HALO, green_imbalance, remove_hot_pixels
from rawsr_jax.ops.fringes import FRINGE_HALO, fringe_shift, remove_fringes
from rawsr_jax.ops.full_color import MONOCHROME
from rawsr_jax.ops.grain import GRAIN_HALO, grain
from rawsr_jax.ops.interpolation import (
    WINDOW_STEP,
    border_strips,
    extension_weights,
    interpolate_blocks,
    interpolate_window,
)
from rawsr_jax.ops.jpeg import jpeg_round_trip
from rawsr_jax.ops.look import (
    KNOTS,
    NODES,
    Look,
    apply_look,
    apply_look_to_image,
    color_terms,
    draw_look,
    local_terms,
    look_field,
    node_weights,
    tone_curve,
)
from rawsr_jax.ops.metrics import CONVENTION, normalized_mse, psnr, ssim
from rawsr_jax.ops.noise import add_noise, estimate_noise, noise_is_floor, noise_is_plain, noise_variance, root_noise
from rawsr_jax.ops.optics import BLUR_TERMS, Lens, blur_shape
from rawsr_jax.ops.priors import color_prior, gaussian_prior, markov_prior, power_prior
from rawsr_jax.ops.saturation import SATURATION_HALO, keep_saturated, to_white_level
from rawsr_jax.ops.sensor_solve import SensorFilters, restore_bayes, sensor_filters, sensor_window
from rawsr_jax.ops.steering import steering_filters, steering_shares, structure_tensor, window_mean
from rawsr_jax.sampling import BAYER_ORDERS, SENSORS, XTRANS, Sampling, pixels, plain_sampling, sensor_sampling
