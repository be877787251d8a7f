"""Where each quantity lies in the plain arrays that the compiled search reads and writes."""

# Rows of `frame`, whose columns are x, y and z: the grid, and where the receiver is expected.
LOW, HIGH, STEP, AREA_LOW, AREA_HIGH = range(5)
# Rows of `leds`, after x, y and z. The floor is a root.
ADDITIVE, SHOT, PROPORTIONAL, PER_UNIT, FLOOR = range(3, 8)
# Entries of `numbers`.
WOBBLE, EXPONENT, COS_VIEW, MARGIN, SPACING = range(5)
# A solution is x, y, z, the common gain's logarithm and two wobbles, then these tallies. CHI2 and
# MISFIT are over the LEDs that agree: the first in standard deviations, the second with an
# allowance for drift. LIT counts those of them that are above their floor.
COST, CHI2, MISFIT, LIT, AGREEING, LOW_OUTLIERS, HIGH_OUTLIERS, DRIFTED = range(6, 14)
# Then the variance of the receiver's own displacement, and the position's 3 x 3 covariance.
PLACING, COVARIANCE = 14, 15
SOLUTION = COVARIANCE + 9

DOF = 5.0
"""The degrees of freedom of Student's t, which every error is taken to follow."""
MOST_DRIFT = 0.4
"""The logarithm of the common gain past which a calibration no longer holds."""
