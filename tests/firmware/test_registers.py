"""What the firmware writes to the chip's registers."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.hardware.modulator import Output, SerialModulator
from lifilab.rig.instruments import ModulatorSettings
from lifilab.sim.modulator import SimulatedModulator
from lifilab.sim.scene import Scene
from tests.firmware import chips
from tests.firmware.chips import Chip

TONES_HZ = {1: 4100, 2: 3000, 3: 5000, 4: 2200}
PINS = {1: (chips.GPIOA, 8), 2: (chips.GPIOA, 0), 3: (chips.GPIOA, 6), 4: (chips.GPIOB, 6)}


def pin_mode(chip, port, pin):
    return chip.registers[port + 4 * (pin // 8)] >> 4 * (pin % 8) & 15


def test_timer_values_under_qemu(qemu):
    with closing(SerialModulator(ModulatorSettings(port=qemu.url, timeout_s=3))) as board:
        assert "clock=internal hz=8000000" in board.identity
        for channel, tone_hz in TONES_HZ.items():
            pulses = {value for at, value in qemu.writes(f"timer[{channel}]") if at == chips.CCR1}
            assert pulses == {0}
            made = board.set(channel, Output(tone_hz, 0.5, on=True))
            assert qemu.wave(channel) == pytest.approx((made.tone_hz, 0.5), abs=1e-3)
        written = dict(qemu.writes("timer[3]"))
        assert [written[at] for at in (chips.PSC, chips.ARR, chips.CCR1)] == [0, 1599, 800]
        board.set(3, Output(10, 0.25, on=True))
        assert qemu.wave(3) == pytest.approx((10, 0.25), rel=1e-4)
        board.ask("OFF ALL")
        assert [qemu.wave(channel)[1] for channel in TONES_HZ] == [0] * 4


@pytest.mark.parametrize(
    ("crystal", "pll", "clock_hz", "name", "within_hz"),
    [
        (True, True, 72e6, "crystal", 0.02),
        (False, True, 64e6, "internal", 0.07),
        (True, False, 8e6, "internal", 0.5),
    ],
)
def test_it_runs_from_the_clock_that_it_reports(image, crystal, pll, clock_hz, name, within_hz):
    chip = Chip(image, crystal, pll)
    assert chip.clock_hz == clock_hz
    assert f"clock={name} hz={clock_hz:.0f} ".encode() in chip.receive(b"ID?\n")
    assert clock_hz / chip.registers[chips.USART_BRR] == pytest.approx(115_200, rel=0.007)
    for channel, tone_hz in TONES_HZ.items():
        chip.receive(f"SET {channel} {tone_hz} 50 ON\n".encode())
        assert chip.wave(channel) == pytest.approx((tone_hz, 0.5), abs=within_hz)


def test_72_mhz_is_set_up_within_the_chips_limits(image):
    chip = Chip(image)
    switch = next(n for n, (at, v) in enumerate(chip.writes) if at == chips.RCC_CFGR and v & 3)
    assert dict(chip.writes[:switch])[chips.FLASH_ACR] & 7 == 2  # Two wait states.
    assert chip.registers[chips.RCC_CFGR] >> 4 & 0x3FF == 0b000_100_0000  # Only APB1 is halved.
    assert chip.registers[chips.RCC_CR] >> 19 & 1  # The crystal is watched.


def test_the_pins_are_driven_low_before_the_crystal_is_awaited(image):
    chip = Chip(image)
    addresses = [address for address, _ in chip.writes]
    for channel, (port, pin) in PINS.items():
        timer = chips.TIMERS[channel]
        assert pin_mode(chip, port, pin) == 0b1001  # Alternate function, push-pull.
        assert addresses.index(port + 4 * (pin // 8)) < addresses.index(chips.RCC_CR)
        assert chip.registers[timer + 0x18] >> 4 == 0b110  # PWM mode 1.
        assert chip.registers[timer + 0x20] == 1  # Enabled, active high.
        assert chip.registers[timer] & 1  # Counting.
        assert {value for at, value in chip.writes if at == timer + chips.CCR1} == {0}
    assert chip.registers[chips.TIMERS[1] + 0x44] == 1 << 15  # TIM1's main output enable.
    assert [pin_mode(chip, chips.GPIOA, pin) for pin in (9, 10, 13, 14)] == [9, 8, 4, 4]


def test_the_watchdog_is_fed_only_while_the_main_loop_runs(image):
    chip = Chip(image, reset_flags=1 << 29 | 1 << 26)
    assert b"reset=watchdog" in chip.receive(b"ID?\n")
    assert (chips.IWDG_KR, 0xCCCC) in chip.writes
    assert (4 << chip.registers[chips.IWDG_PR]) * chip.registers[chips.IWDG_RLR] == 40_000
    chip.writes.clear()
    chip.interrupt(chips.SYSTICK)
    assert chip.writes == []
    chip.run(100)
    assert chip.writes == [(chips.IWDG_KR, 0xAAAA)]


def test_a_failed_crystal_resets_the_chip(image):
    chip = Chip(image)
    chip.interrupt(chips.NMI)
    assert chip.registers[chips.AIRCR] == 0x05FA_0004


@pytest.mark.parametrize("error", [2, 4, 8], ids=["framing", "noise", "overrun"])
def test_a_byte_that_the_uart_doubts_spoils_its_line(image, error):
    chip = Chip(image)
    chip.receive(b"SET 1 4")
    chip.arrive(ord("1"), error)
    assert chip.receive(b"00 50 ON\n").startswith(b"ERR line")
    assert chip.wave(1)[1] == 0


def test_bytes_lost_to_a_full_queue_spoil_their_line(image):
    chip = Chip(image)
    for byte in b"\n" * 1016 + b"SET 1 4100":
        chip.arrive(byte)
    chip.run(100_000)
    assert b"ERR line" in chip.receive(b" 50 ON\n")
    assert chip.wave(1)[1] == 0


NUMBERS = st.from_regex(r"[0-9]{1,7}(\.[0-9]{0,3})?", fullmatch=True)
NAMES = ["SET", "get", "ON", "OFF", "ALL", "PING", "COUNT?", "HELP", "1", "LEASE", "START", "SAFE"]
WORDS = NUMBERS | st.sampled_from(NAMES)
SETS = st.tuples(st.integers(1, 4), NUMBERS, st.integers(0, 10_000))
LINES = (
    st.binary(max_size=80)
    | st.lists(WORDS, max_size=6).map(lambda words: " ".join(words).encode())
    | SETS.map(lambda values: f"SET {values[0]} {values[1]} {values[2] / 100} ON".encode())
)


@pytest.fixture(scope="module")
def twins(image, cell):
    scene = Scene(cell.with_changes(simulation={"clock_error": 0}))
    return Chip(image), SimulatedModulator(scene, "main")


@given(st.lists(LINES, min_size=3, max_size=10))
def test_the_simulated_board_answers_byte_for_byte_as_the_firmware(twins, lines):
    chip, simulated = twins
    typed = b"\n".join([*lines, b"COUNT?\n"])
    assert chip.receive(typed) == simulated.receive(typed)
