"""A binary BCH code, for correcting scattered bit errors.

Polynomials over GF(2) are Python integers or rows of bits, highest power first. Elements of
GF(2^m) are multiplied through tables of powers and logarithms of the primitive element.
"""

from functools import cache

import numpy as np

from lifilab.support.arrays import IntArray
from lifilab.support.kernels import kernel

FAILED = -1
_WORD_BITS = 64


class Bch:
    """The code that corrects `strength` errors, in the field of this `primitive` polynomial.

    A codeword is its message followed by `parity_bits`, and may be any length up to `length`.
    """

    def __init__(self, primitive: int, strength: int) -> None:
        self.strength = strength
        self.length = (1 << (primitive.bit_length() - 1)) - 1
        powers = [1]
        for _ in range(self.length - 1):
            doubled = powers[-1] << 1
            powers.append(doubled ^ primitive if doubled > self.length else doubled)
        self._powers = np.array(2 * powers, np.int16)  # Twice over, to take a sum of logarithms.
        self._logs = np.r_[0, np.argsort(powers)].astype(np.int32)
        self.generator = self._generator()
        self.parity_bits = len(self.generator) - 1
        self._remainders = self._remainder_table()

    def encode(self, messages: IntArray) -> IntArray:
        """(words, bits + parity_bits) from (words, bits)."""
        return np.hstack([messages, self._parity(messages)])

    def correct(self, words: IntArray) -> IntArray:
        """Correct (words, bits) in place. Returns each word's count of errors, or `FAILED`."""
        remainders = self._parity(words[:, : -self.parity_bits]) ^ words[:, -self.parity_bits :]
        return _correct(words, remainders, self.strength, self._powers, self._logs)

    def _parity(self, messages: IntArray) -> IntArray:
        padded = np.pad(messages, ((0, 0), (-messages.shape[1] % 8, 0)))
        registers = _divide(np.packbits(padded, axis=1), self._remainders)
        octets = registers.astype(">u8").view(np.uint8)
        return np.unpackbits(octets, axis=1, count=self.parity_bits)

    def _generator(self) -> IntArray:
        """Its roots are the first 2 * strength powers, and their conjugates."""
        roots = {
            (exponent << squarings) % self.length
            for exponent in range(1, 2 * self.strength, 2)
            for squarings in range(self.length.bit_length())
        }
        product = np.ones(1, np.int16)
        for root in roots:
            scaled = np.where(product, self._powers[self._logs[product] + root], 0)
            product = np.append(product, 0) ^ np.append(0, scaled)
        return product.astype(np.uint8)

    def _remainder_table(self) -> IntArray:
        """(256, words): each byte times x^parity_bits, modulo the generator, aligned left."""
        rows = np.zeros((256, 8 + -(-self.parity_bits // _WORD_BITS) * _WORD_BITS), np.uint8)
        rows[:, :8] = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
        for bit in range(8):
            rows[:, bit : bit + len(self.generator)] ^= rows[:, [bit]] * self.generator
        return np.packbits(rows[:, 8:], axis=1).view(">u8").astype(np.uint64)


@cache
def link_code() -> Bch:
    """BCH(8191, 7359): at a BER of 3.8e-3, about one word in ten million has too many errors."""
    return Bch(primitive=0b10_0000_0001_1011, strength=64)


@kernel
def _divide(messages: IntArray, remainders: IntArray) -> IntArray:
    """Long division a byte at a time, as for a CRC."""
    words = remainders.shape[1]
    registers = np.zeros((len(messages), words + 1), np.uint64)
    byte, rest = np.uint64(8), np.uint64(_WORD_BITS - 8)
    for row, register in enumerate(registers):
        for octet in messages[row]:
            remainder = remainders[(register[0] >> rest) ^ octet]
            for word in range(words):
                shifted = (register[word] << byte) | (register[word + 1] >> rest)
                register[word] = shifted ^ remainder[word]
    return registers


@kernel
def _correct(
    words: IntArray, remainders: IntArray, strength: int, powers: IntArray, logs: IntArray
) -> IntArray:
    counts = np.zeros(len(words), np.int64)
    for row, word in enumerate(words):
        if not remainders[row].any():
            continue
        locator = _error_locator(_syndromes(remainders[row], strength, powers, logs), powers, logs)
        wrong = _chien_search(locator, len(word), powers, logs)
        if len(wrong) == len(locator) - 1 <= strength:
            word[len(word) - 1 - wrong] ^= np.uint8(1)
            counts[row] = len(wrong)
        else:
            counts[row] = FAILED
    return counts


@kernel
def _times(left: int, right: int, powers: IntArray, logs: IntArray) -> int:
    return powers[logs[left] + logs[right]] if left and right else 0


@kernel
def _syndromes(remainder: IntArray, strength: int, powers: IntArray, logs: IntArray) -> IntArray:
    """The remainder's values at powers 1 to 2 * strength, indexed by the power."""
    order = len(logs) - 1
    syndromes = np.zeros(2 * strength + 1, np.int64)
    for degree in np.flatnonzero(remainder[::-1]):
        exponent, stride = degree, 2 * degree % order
        for odd in range(1, 2 * strength, 2):
            syndromes[odd] ^= powers[exponent]
            exponent += stride - order * (exponent + stride >= order)
    for half in range(1, strength + 1):
        syndromes[2 * half] = _times(syndromes[half], syndromes[half], powers, logs)
    return syndromes


@kernel
def _error_locator(syndromes: IntArray, powers: IntArray, logs: IntArray) -> IntArray:
    """By Berlekamp and Massey, lowest power first. For a binary code, every other step is idle."""
    order = len(logs) - 1
    locator = np.zeros(len(syndromes), np.int64)
    locator[0] = 1
    previous, previous_discrepancy, errors, shift = locator[:1].copy(), 1, 0, 1
    for step in range(1, len(syndromes), 2):
        discrepancy = 0
        for term in range(errors + 1):
            discrepancy ^= _times(locator[term], syndromes[step - term], powers, logs)
        if discrepancy:
            before = locator[: errors + 1].copy()
            ratio = powers[logs[discrepancy] + order - logs[previous_discrepancy]]
            for term in range(len(previous)):
                locator[term + shift] ^= _times(ratio, previous[term], powers, logs)
            if 2 * errors < step:
                previous, previous_discrepancy = before, discrepancy
                errors, shift = step - errors, 0
        shift += 2
    return locator[: errors + 1]


@kernel
def _chien_search(locator: IntArray, length: int, powers: IntArray, logs: IntArray) -> IntArray:
    """The degrees below `length` that are in error: the locator is zero at their inverse powers."""
    order = len(logs) - 1
    values = np.ones(length, np.int16)
    for term in range(1, len(locator)):
        if not locator[term]:
            continue
        # The term's exponent falls by `term` for each degree, and wraps round between runs.
        degree, exponent = 0, logs[locator[term]] + order
        while degree < length:
            run = powers[exponent::-term][: length - degree]
            part = values[degree:]
            for place in range(len(run)):
                part[place] ^= run[place]
            degree += len(run)
            exponent = (exponent - term * len(run)) % order + order
    return np.flatnonzero(values == 0)
