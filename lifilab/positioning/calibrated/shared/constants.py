"""The constants that only shared tones need, with their reasons.

Light is `sqrt_rss`. A "drop" is the lamps' height over the receiver, and a "reach" the width of
one lamp's footprint.
"""

import numpy as np

# The sum
LAMPS_HEARD = 3  # The nearest of each signal. Further ones add less than their beats hide.
PAIRS_AT_ONCE = 1_000_000  # Of lamps and places: it bounds memory.
THROUGH_WALL = 0.05  # Of a lamp's RSS: what reflections still bring round a wall.

# The first fit
# Factors on the stated order, which may be only a guess, each with a receiver exponent. A level
# survey shows only their sum, so the exponent leaves 1 only where no order is low enough.
BEAMS = ((0.35, 0.3), (0.35, 0.6), *((2 ** (step / 2), 1.0) for step in range(-3, 7)))
LOG_GAINS = np.linspace(-4, 1, 26)  # Of one lamp: from dead to nearly three times the others.
LOG_GAIN_SD = 0.15  # Among lamps of one kind.
NOMINAL_ERROR = (0.2, 0.02)  # Slope and offset: what ideal lamps miss in a real building.
FREEDOM = 4.0  # Of Student's t, for those errors and for how far a lamp is from the others.
NOISE_QUANTILE = 0.07  # On a floor, at least this share of readings is of a tone too far to hear.
FAINTEST = 0.04  # A thousandth and a half of the RSS under a lamp: no more than this is noise.
CLEARLY_BETTER = 0.25  # In log likelihood for each reading: other units or axes must gain this.
SANITY_POINTS = 40  # Enough to show that.
DIM_LAMP = 0.4  # Of the others' light: well below what ageing or dust leave.
LEVEL = 0.15  # In drops: a carried receiver, and a track over a whole floor, stray this much.

# Walls
WALL_STEP = 0.125  # In drops: finer than a survey can place a wall.
MAX_WALL_CELLS = 200  # Along each side, which bounds the search's cost.
WALL_OVERHANG_CELLS = 6  # A wall may go on past the last ray that shows it.
WALL_COST = 8.0  # In log likelihood: about the logarithm of the number of distinct walls.
MAX_WALLS = 40  # In one window. With more, each would rest on a point or two.
FLOOR_PLANS = 8  # Enough to blur an uncertain shadow's edge.
EMPTY_CELL_VOTE = (-0.002, 0.02)  # Mean and spread: where no ray passes, a wall ends at random.

# Residual fields. Their sizes are learned, from these usual values.
FIELD_LENGTHS = (0.5, 1.2, 3.0)  # In reaches: a floor's survey is too sparse for finer ones.
# Each lamp has fields of its own, with a length in bearing (radians) and in log distance:
# the rings of its beam, and sectors that furniture or a corridor make darker or brighter.
LAMP_FIELD_LENGTHS = ((3.0, 0.3), (0.7, 1.2))
LAMP_FIELD_ONSET = 0.7  # In drops: nearer the axis, the lamp's own parameters do as well.
LAMP_FIELD_SD, BEAT_SD, LOG_SD_WIDTH = 0.05, 1.0, 1.5  # Beats are 1 where no frame averages them.
FIRST_FACTORS = {  # A whole floor is rougher than one room, so learning starts from these.
    "relative": 5.0, "absolute": 5.0, "own": 2.0, "point position": 8.0, "warp": 5.0,
    "additive": 3.0,
}  # fmt: skip
# The lamps' own fields stand in for three of these. With many lamps, a free exponent would fall
# only to raise the order, with which smaller tilts explain the same readings.
UNUSED_TERMS = ("diffuse", "ripple", "oval", "exponent")
# With no survey: a beat's null is deeper than first order says, and a lamp's fields are as usual.
STATED_FLOOR_FACTORS = (1.5, 1.0, 1.0)

# Windows
POINTS_PER_LED = 8  # Further points add detail to the table, and are not in the exact fit.
WINDOW_POINTS = 130  # In one exact fit, whose cost grows with the cube of this.
TILE_POINTS = 70  # The points that a window answers for. The rest of it is overlap.
ROUNDS, WARM_ROUNDS = 8, 3  # For the first window, and for those that start from its priors.
FOLDS = 5  # Three would leave a floor's sparse survey with holes, and r95 needlessly wide.
MAX_FOLDED_POINTS = 300  # A larger survey leaves out enough points in one refit.

# The table
NODES_PER_REACH, REFIT_NODES_PER_REACH = 6.0, 3.5  # A floor's errors are far above the spline's.
BLOCK_NODES = 14  # Along each side: nodes this close together hear the same lamps.
REPORTED_LIGHT = 0.3  # A tenth of the RSS under a lamp. Fainter readings are mostly noise.
REPORTED_POINTS = 1000  # The report has a residual for every LED at each.
