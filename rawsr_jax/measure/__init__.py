"""What is found once for a frame: saturation, exposure, noise, fringes and blur."""
