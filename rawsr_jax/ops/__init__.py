"""Pure functions on arrays, written for one image with channels last. All of them jit and vmap."""

from rawsr_jax.ops.bayes import *
from rawsr_jax.ops.blur import *
from rawsr_jax.ops.capture import *
from rawsr_jax.ops.cfa import *
from rawsr_jax.ops.color import *
from rawsr_jax.ops.metrics import *
from rawsr_jax.ops.noise import *
from rawsr_jax.ops.priors import *
