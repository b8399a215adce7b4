"""The Bayesian interpolator for ordinary images, with the prior that it estimates."""
