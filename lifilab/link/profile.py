"""A link's profile: what its two ends must agree on, kept as a TOML file."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import tomli_w
from pydantic import AfterValidator, Field, model_validator

from lifilab.errors import InputError
from lifilab.link import ofdm, pam
from lifilab.link.modem import PAM_BITS, Modem, net_bps, require_modem
from lifilab.rig import toml
from lifilab.rig.section import Fraction, NonNegative, Positive, Section
from lifilab.support.outputs import StrPath, new_file

PROFILE_VERSION = 1
_FEWEST_PAM_SYMBOLS = 1024


class Subcarrier(Section):
    """`index` is the FFT bin. `response_db` and `snr_db` were measured at a `power` of 1."""

    index: Annotated[int, Field(ge=2, le=ofdm.LAST_SUBCARRIER)]
    frequency_hz: Positive
    response_db: float
    snr_db: float
    bits: Annotated[int, Field(ge=0, le=ofdm.MOST_BITS)]
    power: NonNegative


class Profile(Section):
    """A modem at a sample rate, and the measurements that it was fitted to.

    On a bench, the waveform's -1 to 1 drives the LED from `bias` - `swing` to `bias` + `swing`,
    and a positioning tone takes `tone_share` of that. Files are always written at full scale.
    `frame_samples` shortens frames, to suit a generator's memory or a scope's record.
    """

    version: int = PROFILE_VERSION
    modem: Annotated[str, AfterValidator(require_modem)] = "dco"
    rate_hz: Positive
    bandwidth_hz: Positive | None = None
    bias: Fraction = 0.5
    swing: Annotated[float, Field(gt=0, le=0.5)] = 0.5
    tone_share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    frame_samples: Annotated[int, Field(ge=1)] | None = None
    subcarriers: Annotated[tuple[Subcarrier, ...], Field(max_length=ofdm.LAST_SUBCARRIER)] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.swing > min(self.bias, 1 - self.bias) + 1e-9:
            raise ValueError("bias and swing reach outside 0 to 1")
        if self.modem in PAM_BITS:
            return self
        indices = np.array([each.index for each in self._loaded])
        if len(indices) < ofdm.FEWEST_SUBCARRIERS:
            raise ValueError(f"at least {ofdm.FEWEST_SUBCARRIERS} subcarriers must carry bits")
        if (np.diff(indices) <= 0).any() or (self.modem == "aco" and not (indices % 2).all()):
            raise ValueError("the subcarriers' indices must rise, and for aco be odd")
        if not all(each.power for each in self._loaded):
            raise ValueError("a subcarrier with bits needs power")
        return self

    def __repr__(self) -> str:
        return f"Profile({self.modem}, {self.rate_hz:g} Sa/s, {self.build().gross_bps:,.0f} b/s)"

    __str__ = __repr__

    def summary(self) -> dict[str, Any]:
        """The rates and the loading in plain values, as `--json` prints them."""
        modem = self.build()
        return {
            "gross_bps": modem.gross_bps,
            "net_bps": net_bps(modem, modem.frame_sizes[-1]),
            "bits": [each.bits for each in self.subcarriers],
            "power": [each.power for each in self.subcarriers],
        }

    def build(self) -> Modem:
        """The modem that the profile describes."""
        if self.modem in PAM_BITS:
            fitting = (self.frame_samples or np.inf) / pam.SAMPLES_A_SYMBOL - pam.TRAINING_SYMBOLS
            symbols = _require_room(min(fitting, pam.DATA_SYMBOLS), _FEWEST_PAM_SYMBOLS)
            return pam.Pam(self.rate_hz, PAM_BITS[self.modem], symbols)
        fitting = (self.frame_samples or np.inf) / ofdm.SYMBOL - ofdm.LEAD_SYMBOLS
        return ofdm.Ofdm(
            self.rate_hz,
            subcarriers=np.array([each.index for each in self._loaded]),
            bits=np.array([each.bits for each in self._loaded]),
            power=np.array([each.power for each in self._loaded]),
            aco=self.modem == "aco",
            most_symbols=_require_room(min(fitting, ofdm.MOST_SYMBOLS), 1),
        )

    @property
    def _loaded(self) -> list[Subcarrier]:
        return [each for each in self.subcarriers if each.bits]


def load_profile(source: StrPath | Profile) -> Profile:
    """The profile in a file that `save_profile` or `lifilab link fit` wrote."""
    if isinstance(source, Profile):
        return source
    return parse_profile(toml.read_file(Path(source), "link profile"), str(source))


def parse_profile(text: str, source: str = "profile") -> Profile:
    return toml.parse(Profile, text, source, PROFILE_VERSION)


def dump_profile(profile: Profile) -> str:
    return tomli_w.dumps(profile.model_dump(exclude_none=True))


def save_profile(profile: Profile, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a link's profile as TOML, whole or not at all."""
    with new_file(path, overwrite=overwrite) as scratch:
        scratch.write_text(dump_profile(profile), "utf-8")


def _require_room(symbols: float, fewest: int) -> int:
    if symbols < fewest:
        raise InputError(
            "there is no room for a frame at this profile's rate: raise the profile's "
            "frame_samples or the rig's scope.record_s"
        )
    return int(symbols)
