"""The link's receiver and equalisers, against OptiCommPy's, which has to be installed."""

from functools import partial

import numpy as np
from optic.comm.modulation import demodulateGray, modulateGray
from optic.comm.ofdm import demodulateOFDM, modulateOFDM
from optic.dsp import equalization
from optic.utils import parameters

from benchmarks.harness import Result, best_times, compare, peak_mb, run_python
from lifilab.core.waveform import Waveform
from lifilab.link import Ofdm, encode_file, equalize, fit_probe, probe_waveform, save_profile
from lifilab.storage.waveforms.writer import write_waveform

RATE_HZ = 32_000
SYMBOLS = 200_000
LONG_SAMPLES = 100_000_000


def run(scratch):
    rng = np.random.default_rng(0)
    yield _ofdm(rng)
    yield from _equalizers(rng)
    yield _long_capture(rng, scratch)


def _ofdm(rng):
    """Per sample, since the two frames differ in length. Theirs is given perfect timing."""
    modem = Ofdm.uniform(RATE_HZ, bits=4)
    frame = modem.modulate(rng.integers(0, 2, modem.frame_sizes[-1], np.uint8))
    samples = np.pad(np.tile(frame, 4), 1000) + rng.normal(0, 0.02, 4 * len(frame) + 2000)
    capture = Waveform(samples, RATE_HZ * (1 + 1e-4))

    settings = _settings(Nfft=512, G=32, hermitSymmetry=True, SpS=1)
    settings.pilotCarriers = np.linspace(0, 254, 16).astype(int)
    bits = rng.integers(0, 2, 1024 * (255 - 16) * 4)
    sent = modulateOFDM(modulateGray(bits, 16, "qam"), settings).real
    heard = (sent + rng.normal(0, sent.std() / 15, len(sent))).astype(complex)  # As it requires.

    def ours():
        assert len(list(modem.receive(capture))) == 4

    def theirs():
        return demodulateGray(demodulateOFDM(heard, settings), 16, "qam")

    our_s, their_s = best_times(ours, theirs, budget_s=2)
    return Result(
        "OFDM receiver",
        "Python",
        "16-QAM, 512 points, a million samples to bits, with synchronisation and 100 ppm",
        our_s * 1e6 / len(samples),
        "OptiCommPy demodulateOFDM and demodulateGray, with neither",
        their_s * 1e6 / len(heard),
        target=5,
        peak_mb=peak_mb(ours),
    )


def _equalizers(rng):
    """Ours also finds the delay and chooses its own size, which the case then names."""
    levels = rng.choice([-3.0, -1.0, 1.0, 3.0], SYMBOLS).astype(np.float32)
    linear = np.convolve(levels, np.r_[0.1, 1, 0.4 * 0.8 ** np.arange(14) * rng.normal(0, 0.5, 14)])
    received = (linear + 0.02 * linear**2)[1 : SYMBOLS + 1] + rng.normal(0, 0.1, SYMBOLS)
    received = received.astype(np.float32)
    shared = {"nTrain": 4000, "M": 4, "constType": "pam", "trainingMode": "fulltime"}
    volterra = {"n1Taps": 31, "n2Taps": 5, "n3Taps": 3, "order": 3}
    peers = (
        ("linear", equalization.ffe, {"nTaps": 31}),
        ("dfe", equalization.dfe, {"nTapsFF": 31, "nTapsFB": 8}),
        ("volterra", equalization.volterra, volterra),
        ("auto", equalization.volterra, volterra),
    )
    for kind, function, sizes in peers:
        ours = partial(equalize, received, levels[:4000], kind)
        theirs = partial(function, received, levels, _settings(**shared, **sizes))
        case = f"{SYMBOLS:,} PAM4 symbols, {kind}: {ours().structure}"
        peer = f"OptiCommPy {function.__name__}, {', '.join(f'{k} {v}' for k, v in sizes.items())}"
        yield compare("equalize", case, ours, peer, theirs, target=2)


def _long_capture(rng, scratch):
    def noisy(samples):
        return 0.9 * samples + 0.02 * rng.standard_normal(len(samples), np.float32)

    profile = fit_probe(Waveform(noisy(probe_waveform(RATE_HZ)), RATE_HZ)).profile()
    sent, capture, copy = scratch / "sent", scratch / "capture.wav", scratch / "copy"
    save_profile(profile, scratch / "profile.toml")
    sent.write_bytes(rng.bytes(round(profile.summary()["net_bps"] * LONG_SAMPLES / RATE_HZ / 8)))
    count = write_waveform(capture, map(noisy, encode_file(sent, profile)), RATE_HZ)
    options = ("--profile", scratch / "profile.toml", "-o", copy)
    seconds, peak = run_python("-m", "lifilab", "link", "decode", capture, *options)
    assert copy.read_bytes() == sent.read_bytes()
    case = f"{count:,} samples to a file of {sent.stat().st_size / 1e6:.0f} MB in {seconds:.1f} s"
    return Result(
        "link decode", "CLI", case, peak, "the capture as float64", 8e-6 * count, unit="MB"
    )


def _settings(**values):
    settings = parameters()
    for name, value in values.items():
        setattr(settings, name, value)
    return settings
