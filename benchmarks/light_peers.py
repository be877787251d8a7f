"""What a lab would write to track on RSS: an extended Kalman filter, and a batch smoother.

Both estimate position and tilt under ideal lamps, with no IMU and no rival tracks.
`lamps` is (LEDs, 5): x, y, height above the receiver, Lambertian order and gain.
"""

import numpy as np

RELATIVE_NOISE, TILT_RAD, TILT_MEMORY_S, ACCEL_DENSITY = 0.05, 0.1, 5.0, 0.1
FREEDOM = 4
# Without bounds on its place, speed and tilt, the filter runs off in the first long shadow.
REACH_M, LIMITS = 1.0, np.array([1.0, 1.0, 0.3, 0.3])
POSE = [0, 1, 4, 5]  # In a state of x, y, vx, vy and two tilts.


def light(poses, lamps):
    """(poses, LEDs), for (poses, 4) of x, y and the normal's slopes."""
    x, y, drop, order, gain = lamps.T
    dx, dy = x - poses[:, :1], y - poses[:, 1:2]
    distance = np.sqrt(dx**2 + dy**2 + drop**2)
    facing = drop + dx * poses[:, 2:3] + dy * poses[:, 3:]
    return gain * (drop / distance) ** order * facing / distance**3


def kalman_filter(rss, step_s, lamps, start_m):
    """(rows, 4). A reading counts for less the further it is off, as by Student's t."""
    kept = np.exp(-step_s / TILT_MEMORY_S)
    motion, push = np.eye(6) * kept, np.eye(6) * (1 - kept**2) * TILT_RAD**2
    motion[:4, :4] = np.kron([[1, step_s], [0, 1]], np.eye(2))
    white = [[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]]
    push[:4, :4] = ACCEL_DENSITY * np.kron(white, np.eye(2))
    state, spread = np.r_[start_m, np.zeros(4)], np.diag([0.1, 0.1, 1, 1, 0.01, 0.01])
    poses, nudges, pick = np.empty((len(rss), 4)), 1e-5 * np.eye(5, 4, -1), np.eye(6)[POSE]
    low = np.r_[lamps[:, :2].min(axis=0) - REACH_M, -LIMITS]
    high = np.r_[lamps[:, :2].max(axis=0) + REACH_M, LIMITS]
    for row, reading in enumerate(rss):
        state, spread = motion @ state, motion @ spread @ motion.T + push
        expected, *nudged = light(state[POSE] + nudges, lamps)
        slopes = (nudged - expected).T / 1e-5 @ pick
        noise = (RELATIVE_NOISE * (expected + expected.mean())) ** 2
        noise = (FREEDOM * noise + (reading - expected) ** 2) / (FREEDOM + 1)
        gain = np.linalg.solve(slopes @ spread @ slopes.T + np.diag(noise), slopes @ spread).T
        state, spread = state + gain @ (reading - expected), spread - gain @ slopes @ spread
        state = state.clip(low, high)
        poses[row] = state[POSE]
    return poses


def batch_smoother(rss, step_s, lamps, start_m):
    """(rows, 4), by sparse least squares under a robust loss, from the filter's track."""
    from scipy import optimize, sparse

    first, rows = kalman_filter(rss, step_s, lamps, start_m), len(rss)
    noise = RELATIVE_NOISE * (rss + rss.mean(axis=1, keepdims=True))
    bend = sparse.diags([1.0, -2, 1], [0, 1, 2], (rows - 2, rows))
    kept = np.exp(-step_s / TILT_MEMORY_S)
    wander = sparse.diags([-kept, 1], [0, 1], (rows - 1, rows)) / np.sqrt(1 - kept**2) / TILT_RAD
    bend /= np.sqrt(ACCEL_DENSITY * step_s**3)
    prior = sparse.vstack([sparse.kron(bend, np.eye(2, 4)), sparse.kron(wander, np.eye(2, 4, 2))])

    def residuals(flat):
        return np.r_[((light(flat.reshape(-1, 4), lamps) - rss) / noise).ravel(), prior @ flat]

    seen = sparse.kron(sparse.eye(rows), np.ones((len(lamps), 4)))
    pattern = sparse.vstack([seen, prior])
    fit = optimize.least_squares(
        residuals, first.ravel(), jac_sparsity=pattern, loss="soft_l1", ftol=1e-3
    )
    return fit.x.reshape(-1, 4)
