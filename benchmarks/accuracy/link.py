"""The link's error ratios and rates: measured, in white noise, through a slow LED, with tones."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import amodem_link
from benchmarks.harness import measured_folder
from lifilab.bench import Bench
from lifilab.bench.link import measure_sharing
from lifilab.core.waveform import Waveform
from lifilab.link import (
    Ofdm,
    Pam,
    decode_file,
    encode_file,
    equalize,
    fit_probe,
    probe_waveform,
    score,
)
from tests.link.channels import RATE_HZ, gray_pam_ber, slow_led

KINDS = ("auto", "linear", "dfe", "volterra")


def _row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def _header(*cells):
    print()
    _row(*cells)
    _row(*["---"] * len(cells))


def measured():
    _header("Capture", *KINDS, "auto chose")
    files = [(name, "received") for name in ("pam4", "pam16", "ook-fibre")] + [("pam16", "samples")]
    for name, file in files:
        folder = measured_folder() / "link" / name
        received, sent = np.load(folder / f"{file}.npy"), np.load(folder / "sent.npy")
        results = [equalize(received, sent, kind) for kind in KINDS]
        _row(f"{name}, {file}", *(f"{r.errors.ber:.2e}" for r in results), results[0].structure)


def white_noise(rng, frames=4):
    _header("Modem", "SNR (dB)", "BER", "Closed form")
    # The last number is the SNR at the slicer for noise of unit variance.
    cases = (
        ("OOK", Pam(RATE_HZ, 1), 2, 9.5, 2.0),
        ("PAM4", Pam(RATE_HZ, 2), 4, 16.5, 2 * 5 / 9),
        ("DCO, QPSK", Ofdm.uniform(RATE_HZ, 2), 2, 9.5, 0.09 * 256 / 226),
        ("DCO, 16-QAM", Ofdm.uniform(RATE_HZ, 4), 4, 16.5, 0.09 * 256 / 226),
        ("ACO, 16-QAM", Ofdm.uniform(RATE_HZ, 4, aco=True), 4, 16.5, 0.09 * 256 / 113),
    )
    for name, modem, levels, snr_db, unit_snr in cases:
        snr = 10 ** (snr_db / 10)
        bits = rng.integers(0, 2, modem.frame_sizes[-1], np.uint8)
        samples = np.pad(np.tile(modem.modulate(bits), frames), 500, "mean")
        heard = Waveform(samples + rng.normal(0, np.sqrt(unit_snr / snr), len(samples)), RATE_HZ)
        ber = np.mean([score(modem, frame, bits).ber for frame in modem.receive(heard)])
        _row(name, snr_db, f"{ber:.2e}", f"{gray_pam_ber(levels, snr):.2e}")


def files(rng, scratch):
    _header("Noise", "20 kB at (kb/s)", "amodem", "Ratio", "Gross ÷ what the SNRs allow", "BER")
    data = rng.bytes(20_000)
    (scratch / "sent").write_bytes(data)
    for noise in (0.0005, 0.0015, 0.005, 0.015):
        response = fit_probe(Waveform(slow_led(probe_waveform(RATE_HZ), rng, noise=noise), RATE_HZ))
        samples = np.concatenate(list(encode_file(scratch / "sent", response.profile())))
        heard = Waveform(slow_led(samples, rng, noise=noise), RATE_HZ)
        report = decode_file(heard, response.profile(), scratch / "copy", overwrite=True)
        rate_bps = 160_000 * RATE_HZ / len(samples)
        channel = partial(slow_led, rng=np.random.default_rng(2), noise=noise)
        peer_bps = amodem_link.best_rate_bps(data, channel)
        rates = f"{rate_bps / 1e3:.1f}", f"{peer_bps / 1e3:.1f}", f"{rate_bps / peer_bps:.2f}"
        share = report.gross_bps / response.achievable_bps
        _row(noise, *rates, f"{share:.0%}", f"{report.ber:.1e}")


def sharing():
    _header(
        "Receiver at",
        "Net Mb/s alone",
        "with tones",
        "Tone SNR alone (dB)",
        "under data",
        "Position noise alone (mm)",
        "with data",
    )
    with Bench("link-bench") as bench:
        for place in ((0.8, 0.8), (1.1, 1.1), (1.4, 1.4)):
            bench.scene.move_to(place)
            cost = measure_sharing(bench)
            rates = (
                f"{report.net_bps / 1e6:.1f}" for report in (cost.data_alone, cost.data_together)
            )
            _row(
                place,
                *rates,
                *cost.tone_snr_db[:, 0].round(),
                *(1e3 * cost.position_noise_m).round(2),
            )


if __name__ == "__main__":
    white_noise(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as folder:
        files(np.random.default_rng(1), Path(folder))
    sharing()
    measured()
