"""What positioning tones and data cost each other on the same LEDs."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lifilab.bench.bench import Bench
from lifilab.bench.link.link_bench import NoLink
from lifilab.bench.link.runs import LinkUpdate, run_link
from lifilab.core.frame import Frame
from lifilab.link.report import LinkReport, si
from lifilab.optics.detector import mean_rss
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

if TYPE_CHECKING:
    from pandas import DataFrame

_NUDGE_M = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Sharing:
    """Data alone and tones alone, each beside the same thing done together.

    `tone_snr_db` is (2, signals), and `position_noise_m` (2,): alone, then together. The latter
    is the RMS scatter in (x, y) that those SNRs cause in one frame of a perfect calibration.
    """

    signals: tuple[str, ...]
    data_alone: LinkReport
    data_together: LinkReport
    tone_snr_db: FloatArray
    position_noise_m: FloatArray

    def __str__(self) -> str:
        rates = (si(report.net_bps, "b/s") for report in (self.data_alone, self.data_together))
        noises = (f"{1000 * noise_m:.2g} mm" for noise_m in self.position_noise_m)
        return (
            f"Tones take the net rate from {' to '.join(rates)}, and data takes the position's "
            f"noise from {' to '.join(noises)}"
        )

    def __repr__(self) -> str:
        return f"Sharing({self})"

    def summary(self) -> dict[str, Any]:
        """Each quantity alone and together, in plain values, as `--json` prints them."""
        pairs = {
            name: [getattr(report, name) for report in (self.data_alone, self.data_together)]
            for name in ("gross_bps", "net_bps", "ber")
        }
        for name, snrs_db in zip(self.signals, self.tone_snr_db.T.tolist(), strict=True):
            pairs[f"snr_db {name}"] = snrs_db
        pairs["position_noise_m"] = self.position_noise_m.tolist()
        return {name: {"alone": pair[0], "together": pair[1]} for name, pair in pairs.items()}

    def to_pandas(self) -> "DataFrame":
        """A row for each quantity."""
        from pandas import DataFrame

        return DataFrame.from_dict(self.summary(), orient="index")


def measure_sharing(bench: Bench, modem: str = "dco", records: int = 5) -> Sharing:
    """Measure tones alone, data alone and both, with the receiver at rest."""
    plain = [bench.capture().without_waveforms() for _ in range(records)]
    alone, together = (
        list(run_link(bench, modem=modem, tones=tones, records=records)) for tones in (False, True)
    )
    shared = [update.frame for update in together if update.frame]
    snr_db = np.array([_snr_db(bench.rig, frames) for frames in (plain, shared)])
    noise_m = np.array([_position_noise_m(bench.rig, plain[-1], each) for each in snr_db])
    return Sharing(tuple(bench.rig.signals), _total(alone), _total(together), snr_db, noise_m)


def _total(updates: list[LinkUpdate]) -> LinkReport:
    if (total := updates[-1].total) is None:
        raise NoLink("no record held a frame of data")
    return total


def _snr_db(rig: Rig, frames: list[Frame]) -> FloatArray:
    """Of the first detector."""
    return np.median([frame.snr_db[: len(rig.signals)] for frame in frames], axis=0)


def _position_noise_m(rig: Rig, frame: Frame, snr_db: FloatArray) -> float:
    """The Cramér-Rao bound where the receiver is known to be, or else in the middle of the area."""
    middle_m = np.append(np.mean(rig.room.area_m, axis=0), rig.receiver.height_m)
    place_m = frame.truth_m if np.isfinite(frame.truth_m).all() else middle_m
    by_led = mean_rss(rig, place_m + _NUDGE_M * np.eye(3, k=-1))
    here, *moved = np.sqrt(by_led**2 @ np.eye(len(rig.signals))[rig.layout().signal_of_led])
    slopes = (moved - here) / (here + 1e-30) / _NUDGE_M * np.nan_to_num(10 ** (snr_db / 20))
    strengths = np.linalg.eigvalsh(slopes @ slopes.T)
    return math.sqrt(np.sum(1 / strengths)) if strengths[0] > 1e-9 * strengths[1] else math.inf
