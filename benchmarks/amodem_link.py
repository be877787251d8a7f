"""A file through amodem, the peer for `link encode` and `link decode`."""

import io
import logging

import numpy as np
from amodem import common, config, main

RATE_HZ = 32_000

logging.getLogger("amodem").setLevel(logging.CRITICAL)  # It logs each failure with a traceback.
# Its own calls ndarray.tostring, which NumPy 2.3 removed.
common.dumps = lambda samples: (samples.real * common.scaling).astype(np.int16).tobytes()


def mode(kilobits):
    """One of its modes at `RATE_HZ`, without the silence that it sends before and after."""
    usual = config.bitrates[kilobits]
    return config.Configuration(
        Fs=RATE_HZ,
        Npoints=usual.Npoints,
        frequencies=usual.frequencies[[0, -1]] if usual.Nfreq > 1 else usual.frequencies,
        silence_start=0,
        silence_stop=0,
        skip_start=0,
    )


def encode(data, kilobits):
    """Samples from -1 to 1."""
    audio = io.BytesIO()
    main.send(mode(kilobits), io.BytesIO(data), audio)
    return common.loads(audio.getvalue())


def decode(samples, kilobits):
    """The bytes that arrive, up to the first error."""
    data, padded = io.BytesIO(), np.pad(samples, (0, RATE_HZ))  # It waits for whole buffers.
    main.recv(mode(kilobits), io.BytesIO(common.dumps(padded)), data)
    return data.getvalue()


def best_rate_bps(data, channel, gains=(1, 1.25, 1.5, 2)):
    """The rate of its fastest mode that carries `data` whole, preamble included, or 0.

    It leaves room for all its carriers to peak at once, so more drive is tried too.
    """
    for kilobits in sorted(config.bitrates, reverse=True):
        samples = encode(data, kilobits)
        if any(decode(channel(gain * samples), kilobits) == data for gain in gains):
            return 8 * len(data) * RATE_HZ / len(samples)
    return 0
