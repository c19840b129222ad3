"""The keys of a DRLF sample, as the sample cache stores them. Every array is square.

The other keys are those of `training.sample_keys`. A cached sample has `DEPTH_KEY` only if a sensor measured it.
"""

MASK_KEY = "mask"
"""(S, S) uint8 target, from 0 to 255."""
PRIOR_KEY = "prior"
"""(S, S) float32 prediction of stage 1: a probability in a cached sample or a view, and a logit in a scene."""
ESTIMATED_DEPTH_KEY = "estimate"
"""(S, S) float32 depth that stage 1 estimated, in [0, 1], near = 1."""
