"""Filling a frame's bits with bytes and their error correction."""

import math
from functools import lru_cache

import numpy as np

from lifilab.link.bch import FAILED, link_code
from lifilab.link.constellations import pseudo_random_bits
from lifilab.support.arrays import IntArray

_WORDS_IN_A_SHORT_FRAME = 6


def payload_bytes(frame_bits: int) -> int:
    """How many bytes a frame of so many bits carries."""
    words, length = _words(frame_bits)
    return max(words * (length - link_code().parity_bits) // 8, 0)


def protect(payload: bytes, frame_bits: int) -> IntArray:
    """(frame_bits,): the payload, padded with zeros, in interleaved codewords."""
    words, length = _words(frame_bits)
    count = words * (length - link_code().parity_bits)
    messages = np.unpackbits(np.frombuffer(payload, np.uint8), count=count).reshape(words, -1)
    bits = np.zeros(frame_bits, np.uint8)
    bits[_interleaver(words, length)] = link_code().encode(messages)
    return bits


def recover(bits: IntArray) -> tuple[bytes, IntArray] | None:
    """A frame's payload and its corrected bits, or None if it has too many errors."""
    size = payload_bytes(len(bits))
    places = _interleaver(*_words(len(bits)))
    words = bits[places]
    if not size or (link_code().correct(words) == FAILED).any():
        return None
    corrected = np.zeros_like(bits)
    corrected[places] = words
    return np.packbits(words[:, : -link_code().parity_bits])[:size].tobytes(), corrected


def _words(frame_bits: int) -> tuple[int, int]:
    """How many equal codewords fill the frame, and their length.

    Errors are commonest at a frame's start, while the receiver is still learning the channel. So a
    short frame gets words of half the length, which correct twice the share of their bits.
    """
    full_words = frame_bits / link_code().length
    words = math.ceil(max(full_words, min(2 * full_words, _WORDS_IN_A_SHORT_FRAME)))
    return words, frame_bits // words


@lru_cache(maxsize=4)
def _interleaver(words: int, length: int) -> IntArray:
    """(words, length): where each bit goes in the frame.

    Words take turns, so that a burst is shared among them. Each round starts at a pseudo-random
    word, or else one word could get the weakest bit of every symbol.
    """
    firsts = np.packbits(pseudo_random_bits("interleaver", 16 * length)).view(">u2")
    return words * np.arange(length) + (np.arange(words)[:, None] + firsts) % words
