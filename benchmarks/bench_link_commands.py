"""The `lifilab link` commands that work through files, each beside a script for the same job."""

from pathlib import Path

import numpy as np
from scipy.io import wavfile

from benchmarks import amodem_link
from benchmarks.harness import compare_command
from lifilab.link import encode_file, probe_waveform
from tests.link.channels import RATE_HZ, slow_led

AMODEM_KILOBITS = 32  # Its fastest mode that survives this LED with no extra drive.
NOISE_PROBE = """
import numpy as np
from scipy.io import wavfile
noise = np.random.default_rng(0).normal(0, 0.3, {count}).clip(-1, 1)
wavfile.write({output!r}, {rate_hz}, (32767 * noise).astype(np.int16))
"""
COHERENCE = """
import numpy as np
from scipy import signal
from scipy.io import wavfile
(rate_hz, sent), (_, heard) = wavfile.read({probe!r}), wavfile.read({capture!r})
start = signal.correlate(heard, sent.astype("f4"), "valid").argmax()
pair = sent, heard[start : start + len(sent)]
response = signal.csd(*pair, nperseg=512)[1] / signal.welch(sent, nperseg=512)[1]
coherence = signal.coherence(*pair, nperseg=512)[1]
np.savetxt({output!r}, np.transpose([abs(response), coherence / (1 - coherence)]))
"""
AMODEM = """
from pathlib import Path
import numpy as np
from benchmarks.amodem_link import decode, encode
{work}
"""
VOLTERRA = """
import numpy as np
from optic.dsp.equalization import volterra
from optic.utils import parameters
settings = parameters()
vars(settings).update(nTrain=4000, M=4, constType="pam", trainingMode="fulltime")
vars(settings).update(n1Taps=31, n2Taps=5, n3Taps=3, order=3)
np.save({output!r}, volterra(np.load({received!r}), np.load({sent!r}), settings)[0])
"""


def run(scratch):
    rng = np.random.default_rng(0)
    probe, profile = str(scratch / "probe.wav"), str(scratch / "profile.toml")
    yield _probe(probe, scratch)
    for seconds in (3, 30):
        yield _fit(rng, seconds, probe, profile, scratch)
    for size in (10_000, 100_000):
        yield from _file(rng, size, profile, scratch)
    for symbols in (100_000, 1_000_000):
        yield _equalize(rng, symbols, scratch)


def _probe(probe, scratch):
    """A probe has one size."""
    count = len(probe_waveform(RATE_HZ))
    script = NOISE_PROBE.format(count=count, output=str(scratch / "noise.wav"), rate_hz=RATE_HZ)
    arguments = ["link", "probe", "--rate", RATE_HZ, "-o", probe, "--force"]
    return compare_command("link probe", f"{count:,} samples", arguments, "writing noise", script)


def _fit(rng, seconds, probe, profile, scratch):
    """The peer is told the probe's rate, and gives neither the LED's curve nor a loading."""
    capture, samples = str(scratch / "probed.wav"), probe_waveform(RATE_HZ)
    late = np.pad(samples, (seconds * RATE_HZ - len(samples), 0))
    wavfile.write(capture, RATE_HZ, slow_led(late, rng).astype(np.float32))
    script = COHERENCE.format(probe=probe, capture=capture, output=str(scratch / "snr.csv"))
    arguments = ["link", "fit", capture, "-o", profile, "--force"]
    case, peer = f"a capture of {seconds} s", "scipy.signal correlate, csd and coherence"
    return compare_command("link fit", case, arguments, peer, script)


def _file(rng, size, profile, scratch):
    names = "file", "sent.wav", "heard.wav", "copy", "their-sent.npy", "their-heard.npy"
    file, sent, heard, copy, their_sent, their_heard = (str(scratch / name) for name in names)
    data, case = rng.bytes(size), f"{size // 1000} kB"
    Path(file).write_bytes(data)
    options = ["--profile", profile, "--force", "-o"]

    work = f"np.save({their_sent!r}, encode(Path({file!r}).read_bytes(), {AMODEM_KILOBITS}))"
    arguments = ["link", "encode", file, *options, sent]
    yield compare_command("link encode", case, arguments, "amodem", AMODEM.format(work=work))

    ours = np.concatenate(list(encode_file(file, profile)))
    wavfile.write(heard, RATE_HZ, slow_led(ours, rng).astype(np.float32))
    np.save(their_heard, slow_led(amodem_link.encode(data, AMODEM_KILOBITS), rng))
    work = f"assert len(decode(np.load({their_heard!r}), {AMODEM_KILOBITS})) == {size}"
    arguments = ["link", "decode", heard, *options, copy]
    yield compare_command("link decode", case, arguments, "amodem", AMODEM.format(work=work))
    assert Path(copy).read_bytes() == data


def _equalize(rng, symbols, scratch):
    received, sent, output = (str(scratch / f"{name}.npy") for name in ("received", "sent", "out"))
    levels = rng.choice([-3.0, -1.0, 1.0, 3.0], symbols).astype(np.float32)
    light = np.convolve(levels, [1, 0.4, 0.2, -0.1])[:symbols]
    np.save(received, (light + 0.02 * light**2 + rng.normal(0, 0.1, symbols)).astype(np.float32))
    np.save(sent, levels)
    script = VOLTERRA.format(received=received, sent=sent, output=output)
    arguments = ["link", "equalize", received, "--sent", sent, "-o", output, "--force"]
    case = f"{symbols:,} PAM4 symbols"
    return compare_command("link equalize", case, arguments, "OptiCommPy volterra", script, 2)
