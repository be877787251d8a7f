"""Two ways to run the real firmware image: QEMU, and a model of the chip around unicorn."""

import re
import socket
import struct
import subprocess
from collections import defaultdict

import unicorn
from unicorn import arm_const

FLASH, RAM = 0x0800_0000, 0x2000_0000
RCC_CR, RCC_CFGR, APB2ENR, APB1ENR, RCC_CSR = (0x4002_1000 + at for at in (0, 4, 0x18, 0x1C, 0x24))
FLASH_ACR = 0x4002_2000
USART_SR, USART_DR, USART_BRR, USART_CR1 = range(0x4001_3800, 0x4001_3810, 4)
IWDG_KR, IWDG_PR, IWDG_RLR = range(0x4000_3000, 0x4000_300C, 4)
GPIOA, GPIOB = 0x4001_0800, 0x4001_0C00
TIMERS = {1: 0x4001_2C00, 2: 0x4000_0000, 3: 0x4000_0400, 4: 0x4000_0800}
PSC, ARR, CCR1 = 0x28, 0x2C, 0x34
AIRCR = 0xE000_ED0C
NMI, SYSTICK, USART1 = 2, 15, 16 + 37


def square_wave(registers, clock_hz):
    """The frequency and duty of a timer in PWM mode 1, as the reference manual gives them."""
    period = registers[ARR] + 1
    return clock_hz / (registers[PSC] + 1) / period, min(registers[CCR1] / period, 1)


class Qemu:
    """QEMU's STM32F100 has no clock tree, so the firmware falls back to 8 MHz."""

    clock_hz = 8e6
    _WRITE = re.compile(r"(\S+): unimplemented device write .*offset (\w+), value (\w+)\)\n")

    def __init__(self, image, folder):
        self._log = folder / "writes.log"
        # Handing over a socket that already listens leaves no race for the port.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"socket://127.0.0.1:{listener.getsockname()[1]}"
            wire = f"socket,id=wire,fd={listener.fileno()},server=on,wait=on,nodelay=on"
            self._process = subprocess.Popen(
                [
                    *("qemu-system-arm", "-M", "stm32vldiscovery", "-kernel", image),
                    *("-display", "none", "-monitor", "none", "-d", "unimp", "-D", self._log),
                    *("-chardev", wire, "-serial", "chardev:wire"),
                ],
                pass_fds=[listener.fileno()],
                stderr=subprocess.DEVNULL,
            )

    def writes(self, device):
        found = self._WRITE.findall(self._log.read_text())
        return [(int(at, 16), int(value, 16)) for name, at, value in found if name == device]

    def wave(self, channel):
        return square_wave(dict(self.writes(f"timer[{channel}]")), self.clock_hz)

    def close(self):
        self._process.kill()
        self._process.wait()


class Chip:
    """An STM32F103 whose oscillators start or fail as told. It is a simulated `Device`.

    Only registers of peripherals whose clock is on can be written, as on the real chip.
    """

    _ENABLES = (
        *[(TIMERS[timer], APB1ENR, timer - 2) for timer in (2, 3, 4)],
        *[(GPIOA, APB2ENR, 2), (GPIOB, APB2ENR, 3), (TIMERS[1], APB2ENR, 11)],
        (USART_SR, APB2ENR, 14),
    )

    def __init__(self, image, crystal=True, pll=True, reset_flags=0x0C00_0000):
        self._image = image.with_suffix(".bin").read_bytes()
        self._crystal, self._pll = crystal, pll
        self.registers = defaultdict(int, {RCC_CR: 0x83, RCC_CSR: reset_flags})
        self.registers |= {port + half: 0x4444_4444 for port in (GPIOA, GPIOB) for half in (0, 4)}
        self.writes = []
        self._sent = bytearray()
        self._arrived = (0, 0)
        self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self._cpu.mem_map(FLASH, 0x1_0000)
        self._cpu.mem_write(FLASH, self._image)
        self._cpu.mem_map(RAM, 0x5000)
        self._cpu.mem_write(RAM, b"\xa5" * 0x5000)
        for base, size in ((0x4000_0000, 0x3_0000), (0xE000_E000, 0x1000)):
            self._cpu.mmio_map(base, size, self._read, base, self._write, base)
        self._cpu.reg_write(arm_const.UC_ARM_REG_SP, self._vector(0))
        self._cpu.reg_write(arm_const.UC_ARM_REG_PC, self._vector(1))
        for _ in range(100):
            if not self._sent.endswith(b"modulator\r\n"):
                self.run(50_000)

    @property
    def clock_hz(self):
        """What the clock tree's registers give, with an 8 MHz crystal."""
        settings = self.registers[RCC_CFGR]
        if settings & 3 != 2:
            return 8e6
        return (8e6 if settings >> 16 & 1 else 4e6) * ((settings >> 18 & 15) + 2)

    def wave(self, channel):
        timer = {at: self.registers[TIMERS[channel] + at] for at in (PSC, ARR, CCR1)}
        return square_wave(timer, self.clock_hz)

    def connect(self):
        return b""

    def receive(self, data):
        for byte in data:
            self.arrive(byte)
            self.run(5000 if byte in b"\r\n" else 100)
        sent, self._sent = bytes(self._sent), bytearray()
        return sent

    def arrive(self, byte, errors=0):
        """A byte reaches the UART, while the main loop is held up."""
        self._arrived = (0x20 | errors, byte)
        self.interrupt(USART1)

    def run(self, instructions):
        self._cpu.emu_start(self._cpu.reg_read(arm_const.UC_ARM_REG_PC) | 1, 0, count=instructions)

    def interrupt(self, number):
        saved = self._cpu.context_save()
        back = FLASH + 0xFFF0
        self._cpu.reg_write(arm_const.UC_ARM_REG_LR, back | 1)
        self._cpu.reg_write(arm_const.UC_ARM_REG_XPSR, 1 << 24)
        self._cpu.emu_start(self._vector(number), back, count=200)
        self._cpu.context_restore(saved)

    def _vector(self, number):
        return struct.unpack_from("<I", self._image, 4 * number)[0]

    def _read(self, cpu, offset, size, base):
        address = base + offset
        value = self.registers[address]
        if address == RCC_CR:
            crystal = value >> 16 & self._crystal
            fed = crystal or not self.registers[RCC_CFGR] >> 16 & 1
            return (
                value & ~(1 << 17 | 1 << 25) | crystal << 17 | (value >> 24 & fed & self._pll) << 25
            )
        if address == RCC_CFGR:
            return value & ~0xC | (value & 3) << 2
        if address == USART_SR:
            return 0xC0 | self._arrived[0]
        if address == USART_DR:
            value, self._arrived = self._arrived[1], (0, 0)
        return value

    def _write(self, cpu, offset, size, value, base):
        address = base + offset
        for start, enable, bit in self._ENABLES:
            if start <= address < start + 0x400 and not self.registers[enable] >> bit & 1:
                return
        if address == USART_DR:
            self._sent.append(value)
        else:
            self.registers[address] = value
            self.writes.append((address, value))
