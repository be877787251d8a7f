"""What a rig's link should carry at each place, from its optics and its data sheets."""

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.link.loading import load_bits
from lifilab.link.ofdm import CLIPPING_NOISE, FFT_SIZE, RMS, SYMBOL, usable_subcarriers
from lifilab.optics.detector import mean_rss, sample_noise_v
from lifilab.rig.instruments import GENERATORS, SOUND_CARD
from lifilab.rig.rig import Rig
from lifilab.rig.room import fundamental_of_square
from lifilab.support.arrays import FloatArray

_PLAYERS = (*GENERATORS, SOUND_CARD)


def generator_leds(rig: Rig) -> list[str]:
    """The LEDs that can play any waveform."""
    boards = {board.name for board in rig.modulators if board.driver in _PLAYERS}
    return [name for name, (board, _) in rig.wiring().items() if board in boards]


def data_leds(rig: Rig) -> list[str]:
    """The LEDs that may send data: `modem.led`, or else all of `generator_leds`."""
    if not (players := generator_leds(rig)):
        raise InputError(
            f"{rig.name} has no LED that can send data: that takes a [[modulator]] whose driver "
            f"is one of {', '.join(_PLAYERS)}, as in the rig link-bench"
        )
    if rig.modem.led and rig.modem.led not in players:
        raise InputError(f"modem.led must be on a generator, as are {', '.join(players)}")
    return [rig.modem.led] if rig.modem.led else players


def holds_samples(rig: Rig) -> bool:
    """A generator's waveform is a staircase, whereas a sound card smooths its own."""
    return all(board.driver != SOUND_CARD for board in rig.modulators)


def link_rate_hz(rig: Rig) -> float:
    """The modem's sample rate. By default a staircase's first image stays clear of the data."""
    return rig.modem.sample_rate_hz or rig.scope.sample_rate_hz / (1 + holds_samples(rig))


def predict_link_bps(rig: Rig, positions_m: ArrayLike) -> FloatArray:
    """(places,): DCO-OFDM's gross rate from the brightest LED that can send, with the rest dark.

    It counts the receiver's shot and thermal noise, and clipping. It takes the LED to be straight
    from a drive of 0 to one of 1, and the scope to be perfect.
    """
    senders = [rig.names.index(name) for name in data_leds(rig)]
    swing_per_rss = np.array([1 / fundamental_of_square(rig.leds[led].duty) for led in senders])
    full_v = (mean_rss(rig, positions_m)[:, senders] * swing_per_rss).max(axis=1)
    noise_v = sample_noise_v(rig.receiver, full_v / 2 + rig.simulation.ambient_v)

    rate_hz = link_rate_hz(rig)
    cycles = usable_subcarriers(rate_hz) / FFT_SIZE
    response = np.sinc(cycles * holds_samples(rig)) ** 2
    for bandwidth_hz in (rig.modem.led_bandwidth_hz, rig.receiver.bandwidth_hz):
        response /= 1 + (cycles * rate_hz / bandwidth_hz) ** 2
    # The signal fills its subcarriers, and the noise spreads up to half the scope's rate.
    band_share = len(cycles) * rate_hz / FFT_SIZE / (rig.scope.sample_rate_hz / 2)
    flat_snr = (RMS * full_v / 2 / noise_v) ** 2 / band_share
    snrs = (1 / (1 / (snr * response + 1e-12) + CLIPPING_NOISE) for snr in flat_snr)
    return np.array([load_bits(snr)[0].sum() for snr in snrs]) * rate_hz / SYMBOL
