"""A binary BCH code, for correcting scattered bit errors.

Polynomials over GF(2) are Python integers or rows of bits, highest power first. Elements of
GF(2^m) are multiplied through tables of powers and logarithms of the primitive element.
"""

from functools import cache

import numpy as np

from lifilab.support.arrays import IntArray
from lifilab.support.kernels import kernel, subkernel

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
        counts = np.zeros(len(words), np.int64)
        for row in np.flatnonzero(remainders.any(axis=1)):
            degrees = self._wrong_degrees(remainders[row], words.shape[1])
            if degrees is None:
                counts[row] = FAILED
            else:
                words[row, ::-1][degrees] ^= 1
                counts[row] = len(degrees)
        return counts

    def _wrong_degrees(self, remainder: IntArray, length: int) -> IntArray | None:
        """Which terms of a word of `length` bits are in error, or None if too many are."""
        field = self._powers, self._logs
        syndromes, locator, previous, spare = np.zeros((4, 2 * self.strength + 1), np.int64)
        _syndromes(np.flatnonzero(remainder[::-1]), *field, syndromes)
        errors = _berlekamp_massey(syndromes, *field, locator, previous, spare)
        if errors > self.strength:
            return None
        values = np.ones(length, np.int16)
        _chien_search(locator[: errors + 1], *field, values)
        degrees = np.flatnonzero(values == 0)
        return degrees if len(degrees) == errors else None

    def _parity(self, messages: IntArray) -> IntArray:
        padded = np.pad(messages, ((0, 0), (-messages.shape[1] % 8, 0)))
        registers = np.zeros((len(messages), self._remainders.shape[1] + 1), np.uint64)
        _divide(np.packbits(padded, axis=1), self._remainders, registers)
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
def _divide(messages: IntArray, remainders: IntArray, registers: IntArray) -> None:
    """Long division a byte at a time, as for a CRC. Each register has one spare word."""
    byte, rest = np.uint64(8), np.uint64(_WORD_BITS - 8)
    for row in range(len(messages)):
        for place in range(messages.shape[1]):
            leading = (registers[row, 0] >> rest) ^ messages[row, place]
            for word in range(remainders.shape[1]):
                shifted = (registers[row, word] << byte) | (registers[row, word + 1] >> rest)
                registers[row, word] = shifted ^ remainders[leading, word]


@subkernel
def _times(left: int, right: int, powers: IntArray, logs: IntArray) -> int:
    return powers[logs[left] + logs[right]] if left and right else 0


@kernel
def _syndromes(degrees: IntArray, powers: IntArray, logs: IntArray, syndromes: IntArray) -> None:
    """At each power from 1 on, the value of the polynomial that has terms of these `degrees`."""
    order = len(logs) - 1
    for degree in degrees:
        exponent, stride = degree, 2 * degree % order
        for odd in range(1, len(syndromes), 2):
            syndromes[odd] ^= powers[exponent]
            exponent += stride - order * (exponent + stride >= order)
    for even in range(2, len(syndromes), 2):
        syndromes[even] = _times(syndromes[even // 2], syndromes[even // 2], powers, logs)


@kernel
def _berlekamp_massey(
    syndromes: IntArray,
    powers: IntArray,
    logs: IntArray,
    locator: IntArray,
    previous: IntArray,
    spare: IntArray,
) -> int:
    """Fill the error `locator`, lowest power first, and return its degree.

    The last three arrays start as zeros. For a binary code, every other step is idle.
    """
    order = len(logs) - 1
    locator[0] = previous[0] = 1
    errors, previous_errors, previous_discrepancy, shift = 0, 0, 1, 1
    for step in range(1, len(syndromes), 2):
        discrepancy = 0
        for term in range(errors + 1):
            discrepancy ^= _times(locator[term], syndromes[step - term], powers, logs)
            spare[term] = locator[term]
        if discrepancy:
            ratio = np.int64(powers[logs[discrepancy] + order - logs[previous_discrepancy]])
            for term in range(previous_errors + 1):
                locator[term + shift] ^= _times(ratio, previous[term], powers, logs)
            if 2 * errors < step:
                previous, spare, previous_discrepancy = spare, previous, discrepancy
                errors, previous_errors, shift = step - errors, errors, 0
        shift += 2
    return errors


@kernel
def _chien_search(locator: IntArray, powers: IntArray, logs: IntArray, values: IntArray) -> None:
    """Add the locator's terms after the first to `values`, at the inverse power of each degree."""
    order = len(logs) - 1
    for term in range(1, len(locator)):
        if not locator[term]:
            continue
        # The term's exponent falls by `term` for each degree, and wraps round between runs.
        degree, exponent = 0, logs[locator[term]] + order
        while degree < len(values):
            run = powers[exponent::-term][: len(values) - degree]
            part = values[degree:]
            for place in range(len(run)):
                part[place] ^= run[place]
            degree += len(run)
            exponent = (exponent - term * len(run)) % order + order
