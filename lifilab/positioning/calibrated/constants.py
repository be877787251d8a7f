"""Every constant of `calibrated`, with its reason.

Light is `sqrt_rss`, which is near 1 under an LED, so an error of 0.01 there is 2% of RSS. A "drop"
is the LEDs' height over the receiver, and a "reach" the width of one LED's footprint.
"""

import math
from typing import NamedTuple

import numpy as np

# Numerical
TINY = 1e-30  # Keeps a division finite.
NUDGE = 1e-6  # The step of forward differences: rounding and curvature both cost about this.
MIN_COSINE = 1e-3  # Keeps a ray along the horizon finite.
MIN_SQRT_RSS = 1e-3  # A millionth of the light under an LED, which no detector resolves.
DARKEST = 1e-9  # Keeps the square root's slope finite where there is no light.
CELLS_AT_ONCE = 400_000  # Of temporary arrays: it bounds memory, and suits the cache.
ROWS_AT_ONCE = 1000  # Of readings: worth a thread, and small enough for the cache.
FLOOR_TOLERANCE = 1e-9  # Rescaling may round a reading at the floor to just above it.

# The lamps
RIPPLE_STEP_DEG = 12.0  # Seven rings then span the beam to 72°, finer than a lens's features.
RIPPLE_MIN_COSINE = 0.2  # The ripple stays level past the last ring.
NEAR_AXIS_COSINE = 0.57  # Within 55° lies most of a beam's light, which defines its order.
HALO_WIDTH = 2.0  # In drops: reflected light has gone down and up again.
DIFFUSE_KNEE = 0.005  # Below this direct light, diffuse light adds linearly.
ADDITIVE_KNEE = 0.004  # Below this light, a square root no longer magnifies additive noise.
FOV_MARGIN_DEG = 4.0  # A field of view's edge is blurred, and the receiver is never quite level.
CUT_OFF_SHARE = 0.5  # Near that edge, a reading under this share of its light has been cut off.

# The priors. Each is a usual standard deviation, of the size that data sheets and tape measures
# give, and how far its logarithm may stray as it is learned (0: not learned). Lengths are in drops.
# "own" is how LEDs differ from each other, and "shared" how they differ together from nominal.
# Model files keep the values in this order.
HYPERPRIORS = {
    "own gain": (0.15, 1.0), "shared gain": (0.5, 0.0),
    "own order": (0.08, 0.8), "shared order": (0.5, 0.0),
    "own tilt": (0.025, 0.8), "shared tilt": (0.01, 0.8),
    "own xy": (0.015, 1.2), "shared xy": (0.015, 1.0),
    "own height": (0.01, 0.8), "shared height": (0.025, 0.0),
    "own diffuse": (0.003, 1.0), "shared diffuse": (0.015, 1.0),
    "own ripple": (0.01, 0.8), "shared ripple": (0.025, 0.8),
    "own oval": (0.015, 0.8), "shared oval": (0.015, 0.8),
    "shared exponent": (0.15, 0.0), "shared lean": (0.01, 0.8),
    # Smooth fields over the floor, each at every one of FIELD_LENGTHS.
    **{f"relative {k}": (0.004, 1.0) for k in range(3)},
    **{f"absolute {k}": (0.002, 1.0) for k in range(3)},
    **{f"common {k}": (0.008, 1.0) for k in range(3)},
    **{f"warp {k}": (0.003, 1.0) for k in range(3)},
    # Noise on each reading, then on each point.
    "additive": (0.002, 1.5), "shot": (0.005, 1.5), "proportional": (0.007, 1.5),
    "point gain": (0.015, 1.5), "point position": (0.005, 1.5), "point tilt": (0.005, 1.5),
}  # fmt: skip
FIELD_LENGTHS = (0.2, 0.5, 1.2)  # In reaches: furniture, a wall's glow, and the whole room.
LED_NOISE_WIDTH = 0.2  # LEDs share a detector, so their noise differs little.
CENTRE_PSEUDO_COUNT = 3  # Imagined terms at their usual size, which anchor the common centre.
MIN_SD_SHARE = 2e-3  # Of the usual value: less would only cost precision.
MAX_SD_WIDTHS = 3  # Past this, a term would be standing in for a wrong model.
MAX_LOG_SD_STEP = 0.7  # At most a doubling in each round, while the lamps are still moving.
UNPLACED_SD = 0.3  # In reaches: the spacing of the sites at which an unplaced LED is sought.
UNPLACED_HEIGHT_SD = 0.02  # In drops: LEDs hang from one ceiling.
# A calibration made elsewhere: its gains and orders are good to a few percent, and readings have
# noise, and tilts of a few degrees, that nothing here has measured.
STATED_FACTORS = {
    "own gain": 0.2, "shared gain": 0.05, "own order": 0.4, "shared order": 0.05,
    "shared exponent": 0.2, "shared height": 0.2, "shared xy": 0.3, "own xy": 0.5,
    "point tilt": 15.0, "point position": 2.0,
}  # fmt: skip

# A survey's points
MIN_POINTS, MIN_POINTS_WITHOUT_LAYOUT = 3, 6  # Each LED has a gain, or a gain and a position.
MAX_POINTS = 100  # In the exact fit, whose cost grows with the cube of this.
MAX_DETECTOR_POINTS = 150  # Points times detectors, which each count in that cost.
DRAWN_PER_KEPT = 3  # Spreading out a random draw, not all points, avoids the odd corners.
SAME_FACING = 0.1  # Metres that a radian counts as: normals within 0.6° are the same.
DIFFERENT_PLACE = 0.08  # Repeats that differ by this share, and by
DIFFERENT_PLACE_MEDIANS = 6  # this many times what repeats usually do, are of two places.
MIN_REPEATS = 6  # With fewer, what is usual is not known.
LEVEL = 0.03  # In drops: heights within this of each other are one height.
SAME_HEIGHT_M = 0.01  # A stated height and the surveyed one may differ by a tape measure's error.
NEARLY_ALL, BULK, CORE = (0.02, 0.98), (0.1, 0.9), (0.15, 0.85)  # Ranges that typos do not move.
MIN_DROP_M = 0.01  # An LED any lower is not above the receiver.

# The first fit, by exhaustive search. A cost is the unexplained share of a column's energy.
START_ROUNDS = 4  # Of reweighting, after which the choices no longer change.
ORDERS = np.geomspace(0.25, 40, 12)  # Half-power angles from 86° to 11°.
USUAL_ORDER = 1.5  # Between a bare LED and a downlight.
DIFFUSE_SHARES = (0, 0.03, 0.1, 0.25)  # Of the light under an LED: black walls to white ones.
DIFFUSE_PENALTY = 2  # The log odds against each further step of those.
DROPS = np.geomspace(0.12, 4, 9)  # In widths of the survey: from a hall to a desk.
_STEPS = np.linspace(-1, 1, 21)
SITE_OFFSETS = _STEPS * (1 + 0.8 * _STEPS**4)  # In widths: dense over the survey, sparse outside.
MIN_WIDTH_M = 0.05  # Of a survey, for that search.
REMOTE_PENALTY = 0.2  # Far from the points, an LED has freedom that it does not need.
NEAR_ZERO = 0.03  # Of an LED's peak: such a reading may be blocked or out of view.
CENSORED_WEIGHT = 0.3  # A reading at the floor says less than a value does.
IGNORED_WEIGHT = 1e-3  # Not zero, so that a column with only such readings still has a gain.
MIN_COST, MODEL_COST = 1e-5, 1e-3  # Rounding, and what an ideal LED misses in any real room.
MAX_START_FREEDOM = 10  # Misfits are correlated, so more points add no certainty to this search.
POINT_CAUCHY_SCALE = 2  # In median misfits: where a point's weight has halved.
MIN_CAUCHY_SCALE = 0.01  # Misfits under 1% never cost weight.
SWAP_RATIO, SWAP_COST = 3, 3e-3  # Another LED must fit this many times better, above this cost.
MOVED_LED_COST = (8, 0.03)  # A slope on the best free site's cost, and an offset.
MIN_POINTS_TO_MOVE_LED = 7  # Well over the three unknowns that a free site has.
MIN_POINTS_TO_CONDEMN_LED = 4  # Fewer can look flat by chance.
WEAK_LED, NOISE_COST_SHARE = 0.1, 0.5  # This weak, and hardly better than a constant, is noise.
STUCK_LED_COST = (4, 0.01)  # A slope on a constant's cost, and an offset: a constant fits better.
ABOVE_FLOOR = 2  # An LED that should give this many floors somewhere, and never does, is dead.
FOV_MIN_READINGS = 20  # Fewer show a step by chance.
FOV_MIN_COSINE = 0.05  # Nearer the horizon, the logarithm swamps the regression.
FOV_PEDESTAL = 0.01  # Of an LED's peak: keeps the logarithm of a zero finite.
FOV_QUANTILES = np.linspace(0.04, 0.9, 60)  # Edges to try, with some readings on each side.
FOV_STEP, FOV_EXPLAINED = 0.3, 0.6  # An edge dims to this share, and explains this much variance.

# The fit
MAX_ROUNDS = 30  # More than most surveys need to converge.
CONVERGED = 0.1  # In log evidence: a step of under half a standard deviation, over all terms.
FIRST_ERROR_AND_NOISE = (0.08, 0.02), (0.03, 0.01)  # Slope and offset, for the first fit's errors.
OUTLIER_SIGMAS = 3.0  # The usual three-sigma rule.
IGNORED_VARIANCE = 1e4  # Large enough to remove a reading, and small enough to invert.
LOGISTIC_SD = 1.7  # The scale at which a logistic best matches the normal distribution function.
MISPLACED_MEDIANS = 4.0  # A point this many times further off than the median one is freed,
MISPLACED_SD = 5.0  # with a prior this many times as wide as its error.
VAGUE_POSITION_SD = 30  # In reaches: keeps a point that sees no LEDs finite.
MAX_LED_STEP, MAX_ORDER_STEP, MAX_TILT_STEP_RAD = 0.15, 0.4, 0.15  # Where linearising holds.
SCATTER_ROUNDS, MAX_SCATTER_RATIO = 50, 8  # The fixed point for the noise, and its outlier cap.

# Wrong points, and senseless surveys
FAR_AWAY = 1.5  # In widths of the room: further out than this is a slipped decimal point.
ODD_MEDIANS, ODD_MISFIT = 5, 0.15  # The first fit suspects a point that misfits by both.
STRAINED = 10  # A reading whose variance was raised this many times is an outlier.
SUSPECT_TYPO_RADII, ANY_TYPO_RADII = 1.5, 2.5  # In r95. Among thousands, some are far by chance.
LEAST_TYPO = 0.02  # In drops: a smaller slip does no harm.
MOVED_LED = 0.15  # In drops: ten times what a tape measure misses by.
POINTS_NAMED = 10  # In warnings. More would bury the rest.
FROZEN = 1e-6  # Patterns of light that differ by less are copies of one reading.
STILL = 0.05  # Patterns that differ by less may differ by noise alone.
UNRELATED = 0.7  # Neighbours' squared difference over any two points'. Real surveys give under 0.5.
CLEARLY_BETTER = 2.5  # Other units or axes must divide the first fit's cost by this,
GOOD_COST = 0.45  # and leave no more of the readings' variance than a shaded room does.
AS_GOOD = 1.5  # Two explanations whose costs are within this ratio cannot be told apart.
LINE_CONTRAST = 3.0  # Along a line that ratio is under this over the number of points,
LEAST_LINE_CONTRAST = 0.2  # or under this, which noise may give,
DENSE_LINE = 0.4  # if the points are closer than this many reaches.
LINE_ERROR = 0.05  # In reaches: a line whose points are placed better than this is believed.
USELESS_ERROR = 0.25  # In reaches: the nearest LED's position would do as well.
CHANCE_ERROR = 0.5  # Of the points' distance from their middle, which a constant guess misses by.

# Several photodiodes
DETECTOR_SDS = (0.3, 0.05, 0.05)  # The priors of a log gain and of two tilts, as soldered by hand.
RATIO_ERROR = 0.015  # A first guess at what noise leaves in the ratios between detectors.
RATIO_MEDIANS = 3  # The scale of Cauchy's loss, in the median errors that this guess leads to.
RATIO_TOLERANCE = 1e-4  # Of the cost: far below what one reading adds to it.
SURVEY_HEADINGS_TRIED = 12  # Least squares converges from 15° off.
WALL_GAIN_SD = 0.5  # Of the log of the walls' light: reflectivities are seldom measured.
WALL_GRID_SPAN = (0.04, 0.96)  # Of the room: nearer a wall, its patches show.
WALL_NODES_PER_HEIGHT = 5  # Reflected light changes over about the room's height.
WALL_DIRECTIONS, WALL_TILT_RAD = 6, 0.65  # A ring of normals, tilted as such detectors usually are.
MAX_LEDS_WITH_WALLS = 64  # In a larger hall, the walls are far from most places, and slow to model.
DEAD_DETECTOR = 0.02  # Of the brightest one's light.
FREE_TILT_SD = math.radians(20)  # A hand-held receiver, whose tilt several detectors determine.
HEADINGS_TRIED = 4  # Gauss-Newton converges from 45° off.
LEANS_TRIED = (0.35, 0.0), (-0.35, 0.0), (0.0, 0.35), (0.0, -0.35)  # And from about 15° of tilt.
UPRIGHT_RCOND = 0.1  # Axes that differ by less count as parallel.

# A walk
MIN_WALK_READINGS, MAX_WALK_READINGS = 20, 130  # To outnumber the unknowns, and to bound the cost.
WALK_ABOVE_FLOOR = 1.5  # An LED that never reads this many floors was not seen,
BRIGHT_QUANTILE = 0.75  # nor one that is NEAR_ZERO beside this quantile of the others.
WALK_ORDERS = np.geomspace(0.3, 20, 10)  # Half-power angles from 84° to 15°.
WALK_SITES_PER_DROP, WALK_SITES_PER_SIDE = 20, 80  # Fine enough to start from, within a cost.
WALK_START_ROUNDS = 10  # Of alternating between sites and gains.
WALK_CENSORED_WEIGHT = 0.1  # With no positions, a floor misleads more than it does in a survey.
WALK_CAUCHY_MEDIANS = 3  # In median squared misfits: where a reading's weight has halved.
WALK_GAIN_SD = 0.3  # Assuming equal gains would hide a poor walk.
WALK_POSITION_SD = 5.0  # In drops: as good as no knowledge of where a point is.
MAX_WALK_STEP = 0.1  # In reaches: where linearising holds.
MIN_WALK_WIDTH = 0.08  # In reaches: a narrower walk is a line.
MAX_WALK_BIAS, MAX_WALK_SCATTER = 0.09, 0.15  # In reaches: about twice a small survey's error.
WALK_INFLATION = 1.5  # Free positions absorb part of the noise, and no truth can check that.

# The table
NODES_PER_REACH = 9  # The spline's error is then far below the quietest detector's noise.
MAX_TABLE_CELLS = 3_000_000  # Nodes times LEDs: it bounds a model file at about 50 MB.
AREA_MARGIN = 0.1  # Of the area's width: straying this far is no surprise.
EXPECTED_ABOVE, EXPECTED_BELOW = 0.6, 0.1  # In drops: from the floor to a raised hand.
GRID_PAST_LEDS, GRID_PAST_AREA = 0.6, 0.7  # In reaches: as far as light can still locate.
GRID_PAST_HEIGHTS = 0.3  # Of the way to the LEDs, and as far below.
MODEL_VARIANCE_FACTOR = 1.6  # The posterior takes the learned hyperparameters as known.
POSITION_VARIANCE_FACTOR = 2.2  # The fit frees its worst-placed points, but later ones have those.

# Validation
REFIT_BUDGET = 120  # Points times refits. Up to ten points, each is left out alone.
MIN_REFITS = 3  # Each still keeps two thirds of the points.
REFIT_NODES_PER_REACH = 4.5  # A quarter of the work, for under a millimetre of error.
BLOCKS = 40  # Runs of consecutive points, long enough for a track's errors to change.
HELD_BACK_SHARE = 0.25  # Of a large survey,
MIN_HELD_BACK, MAX_HELD_BACK = 30, 3000  # enough to judge by, and no more than pays.
TRUSTED_POINTS = 10  # The model's own error bars count for as much as this many left-out points.
MAX_ERROR_RATIO, MAX_ERROR_MEDIANS = 9, 2.5  # One wild point must not widen every fix.
LEAST_R95 = 1.3  # In mean left-out errors. Even the best-lit places do little better than average.
SCALE_MARGIN, LEAST_R95_MARGIN = 1.2, 3.0  # Over the root of the count: a survey may be lucky.
TRACK_STEP = 0.6  # Of the points' distance from their middle. Random points step 1.4 times that.
TRACK_POINTS = 6  # The independent points that a track is worth, for those margins.
UNSEEN_GAP = 0.1  # In reaches: a track is thin if most of the ground is this far from it.
UNSEEN_INFLATION = 2.5  # An error that is common to a thin track, or to a patch, never shows there.
UNSEEN_RADII = (1, 2)  # The survey's RMS radii from its nearest point, over which that sets in.

# Detail and correction, from a large survey
DETAIL_NODES_PER_REACH = 40  # About 5 cm, the blur of a shadow's edge.
DETAIL_PASSES = 2  # At each width: the second takes up what the robust weights held back.
SHRINKAGES = (0.1, 1.0, 4.0, 16.0, 64.0)  # From trusting one point to needing dozens.
MIN_CORRECTION_POINTS, MAX_CORRECTION_POINTS = 100, 8000  # Fewer overfit, and more add only time.
CORRECTION_CENTRES = 384  # More add time to every fix, and no accuracy.
CORRECTION_LENGTHS2 = np.array([0.15, 0.5, 1.5])  # In median squared distances between readings.
CORRECTION_RIDGES = (0.02, 0.2, 2, 30, 1000)  # The last amounts to no correction.
CORRECTION_CAUCHY = 4  # In median errors: where a point's weight has halved.
CORRECTION_PEDESTAL = 0.05  # Keeps the logarithms of dark LEDs from dominating.
MAX_CORRECTION = 0.6  # Of a fix's r95, which therefore still holds.
FAMILIAR_QUANTILE, FAMILIAR_RANGE = 0.98, 1.5  # A little further than held-back readings come.


# Locating. The compiled kernels take their constants as arguments.
class SiteSettings(NamedTuple):
    neighbourhood: float = 1.76  # In spacings: the adjoining sites, which lead to the same pose.
    rival_chi2: float = 7.0  # A site that fits worse than the best by more is not tried.
    dark_cap: float = 9.0  # What a shadow costs.
    bright_cap: float = 16.0  # Too much light is rarer,
    bright_slope: float = 0.02  # and far too much is rarer still.
    least_factor: float = 0.1  # Any site in the dark would fit readings that are scaled to nothing.


class SolverSettings(NamedTuple):
    freedom: float = 5.0  # Of Student's t: measured errors have tails about this heavy.
    area_freedom: float = 2.0  # The receiver may well leave its area.
    additive_knee: float = ADDITIVE_KNEE
    min_cosine: float = MIN_COSINE
    least_level: float = MIN_SQRT_RSS / 10  # A spline may dip to zero, and it is a divisor.
    cut_off_share: float = math.sqrt(CUT_OFF_SHARE)
    max_steps: int = 30  # A usual search takes about five.
    full_steps: float = 2.0  # After these, the longest step shrinks, which ends any oscillation.
    first_blur: float = 0.5  # In spacings of the sites: how far off a first guess may be.
    blurred_steps: int = 8  # The blur ends by then,
    negligible_blur: float = 0.02  # or once its square is this share of the position's variance.
    converged_chi2: float = 0.0025  # A step of a twentieth of a standard deviation.
    max_change: float = 0.5  # Of the log gain or an angle in one step: where linearising holds.
    shadow_odds: float = 0.007  # That a given LED is shadowed in a given frame.
    shadow_cost: float = 4.0  # Minus the log of that, less the constant of Student's density.
    shadow_sd: float = 0.3  # Of the light: the standard deviation of a uniform share.
    least_shadow_chi2: float = 4.0  # An error within two standard deviations is no shadow.
    outlier_chi2: float = 25.0  # Five standard deviations.
    tolerated_drift: float = 0.012  # Lamps drift by 2.4% of RSS, so less is no reason to refuse.
    wall_error: float = 0.12  # Of the walls' light: furniture and a linear law in the normal.
    gain_change_sd: float = 0.35  # Of the log gain, as with a dusty window or a dimmer.
    gain_change_odds: float = 0.02
    integrity_risk: float = 2.5e-3  # A rival or fault that is less probable does not widen r95.


class Hypothesis(NamedTuple):
    """What may have changed since training, as the variances that it adds to the priors."""

    prior_cost: float = -math.log(0.02)
    gain_variance: float = 0.0
    tilt_variance: float = 0.0
    led_variance: float = 0.0


SITES, SOLVER = SiteSettings(), SolverSettings()
USUAL = Hypothesis(prior_cost=0.0)
RESCALED = Hypothesis(-math.log(0.04), gain_variance=0.5**2)  # Up to a half-covered detector.
TILT_SD = math.radians(10)  # A receiver in a hand, which is common.
TILTED = Hypothesis(prior_cost=-math.log(0.3), tilt_variance=TILT_SD**2)
AGED = Hypothesis(led_variance=0.07**2)  # Lamps lose 10% and more over their life, each its own.
# A tilted fix that is vaguer than this many reaches gains little, and on so noisy a bench a misfit
# has other causes. Its odds are cut by the first cost, and it must win by the second to be the fix.
SHARP_TILTED_FIX, VAGUE_TILT_COST, VAGUE_TILT_HANDICAP = 0.03, 2.5, 4.0
STRONGEST = 16  # Further LEDs add time, and mostly reflected light.
FEW_LEDS = 8  # With no more than this, one bad LED can mislead the search for a start.
SITES_PER_REACH = 4.5  # Gauss-Newton converges from half of this spacing.
SITES_TRIED = 4  # A symmetric room has up to four places that look alike.
TIE_COST = 0.1  # Searches that reach one pose differ by less, and the best site's is the surest.
FLOOR_SITES_TRIED = 16  # Where LEDs share signals, a pattern of tones may repeat many times,
FLOOR_SITES = SiteSettings(rival_chi2=14.0, neighbourhood=2.5)  # and fall badly between sites.
LOOK_ALIKE_ODDS = 5e-4  # There, a drift of a few lamps can turn such odds round.
SITE_MISS = 0.35  # In spacings: how far the nearest site usually is.
SITE_ERROR, SITE_RELATIVE_ERROR = 0.003, 0.02  # Drift should not decide where to start.
ROW_WIDTH = 0.2  # In reaches: LEDs this near a line may give a mirror image.
WEAK_GAIN_SD = 0.07  # With a gain this uncertain, dimmer light may pass for another place.
NO_FIT_CHI2, NO_FIT_CHI2_EACH = 20, 4  # For each spare reading: beyond even Student's tails.
THIN_CHI2 = 12  # With one reading to spare, this is no longer noise.
FAR_OUTSIDE = 2  # In margins of the area: there, only a reading with no outlier is believed.
AGED_UNKNOWNS = 2  # Aged lamps loosen a fit about as much as this many further unknowns.
MAX_LOG_GAIN = 0.4  # Past a factor of 1.5, the detector is covered or has been changed.
AMBIGUOUS_ODDS = 0.18  # A rival this likely,
AMBIGUOUS_VARIANCES, AMBIGUOUS_DISTANCE = 50, 0.2  # and this far in variances and in reaches.
PROTECTED_RADII = 2  # No plausible truth lies beyond this many times r95.

# A misfit that lasts through a run
SHARED_ERROR_LENGTHS = (0.1, 0.4)  # In reaches: over which scatter, and the model's error, last.
TOLERATED_GAIN, TOLERATED_SCATTER = 0.004, 0.7  # The first, plus the second times the scatter.
# The same for each lamp, the height in reaches and the tilt, as shares of that: a careful set-up.
TOLERATED_AGEING, TOLERATED_HEIGHT, TOLERATED_TILT = 0.5, 0.3, 0.4
HEIGHT_CHANGE_SD_M = 0.25  # Another trolley or table.
LAMP_CHANGE_SD = 0.12  # Of a log gain: lamps that have aged, or been replaced.
SUSPECT_LOG_ODDS = 2.5  # A change this likely widens r95,
SURE_LOG_ODDS = 7.0  # and one at a thousand to one is named: a run is looked at hundreds of times.
SHADED_PLACES = 3  # Each as wide as scatter lasts: about the shadow of a person or a cupboard.
PLAUSIBLE_LOG_ODDS = 3.0  # A cause within twenty to one of the likeliest is named too.
LASTING_STEPS = 4  # Enough from decimetres off.
REWEIGHTINGS = 3  # In each step: enough for a shadow to lose its weight.
USUAL_QUANTILE = 0.6  # Of squared errors, where noise alone gives a little under 1.
MAX_NAMED_LOG_GAIN = 10  # Only nonsense is fitted by more, and its number would overflow.
SWAP_SUSPECTS = 5  # Ten pairs, which are tried within a few frames' time.
SWAP_SCREENING_FRAMES, SWAPS_KEPT = 6, 3  # A symmetric room has a look-alike order or two.
REVERSED_LOG_ODDS = 1.0  # For one frame. In a symmetric room, less is chance.
GROSS_SIGMAS, MIN_LASTING = 5, 5  # A misfit this large, in most of this many frames, is no chance.

# The report
MAX_SUGGESTIONS, CANDIDATES_PER_SIDE = 200, 20  # Half of a grid whose covariance is cheap to hold.
CLEARANCE_M = 0.25  # Between the work area and the walls of a rig that is made up.
SAMPLES_PER_CYCLE = 40  # Of the highest tone in such a rig, so that no strong harmonic aliases.
RECORD_DOUBLINGS = 12  # Tones that a record of 4,000 times the usual length cannot part coincide.
BRIGHTEST = 0.25  # Of saturation: the RSS of all LEDs together in such a rig.
