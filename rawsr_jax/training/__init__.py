"""Sources of scenes, the pmap'd step, the loop, checkpoints and evaluation."""
