import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.link.bch import FAILED, Bch, link_code
from lifilab.link.coding import payload_bytes, protect, recover


# The textbook generators of BCH(15, 7), (15, 5), (255, 239) and (255, 223), in octal.
@pytest.mark.parametrize(
    ("primitive", "strength", "generator"),
    [(0o23, 2, 0o721), (0o23, 3, 0o2467), (0o435, 2, 0o267543), (0o435, 4, 0o75626641375)],
)
def test_codewords_are_multiples_of_the_published_generators(rng, primitive, strength, generator):
    code = Bch(primitive, strength)
    [word] = code.encode(rng.integers(0, 2, (1, code.length - code.parity_bits), np.uint8))
    remainder = int("".join(map(str, word)), 2)
    while (shift := remainder.bit_length() - generator.bit_length()) >= 0:
        remainder ^= generator << shift
    assert (remainder, code.parity_bits) == (0, generator.bit_length() - 1)


@given(st.integers(1, 7359), st.integers(0, 64) | st.integers(64, 400), st.integers(0, 99))
def test_up_to_64_errors_are_corrected_and_more_are_reported(length, errors, seed):
    rng = np.random.default_rng(seed)
    sent = link_code().encode(rng.integers(0, 2, (1, length), np.uint8))
    heard = sent.copy()
    heard[0, rng.choice(sent.size, errors, replace=False)] ^= 1
    assert link_code().correct(heard) == (errors if errors <= 64 else FAILED)
    assert np.array_equal(heard, sent) == (errors <= 64)


def test_a_burst_is_shared_among_the_codewords(rng):
    payload = rng.bytes(payload_bytes(100_000))
    sent = protect(payload, 100_000)
    heard = sent.copy()
    heard[5000:5750] ^= 1
    recovered, corrected = recover(heard)
    assert recovered == payload
    np.testing.assert_array_equal(corrected, sent)
