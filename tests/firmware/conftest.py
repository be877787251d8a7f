import shutil
import subprocess
from pathlib import Path

import pytest

from tests.firmware.chips import Qemu

FIRMWARE = Path(__file__).resolve().parents[2] / "firmware"


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"{' and '.join(missing)} must be installed to test the firmware")


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """The .elf, freshly built without a warning."""
    need("make", "arm-none-eabi-gcc")
    folder = tmp_path_factory.mktemp("firmware")
    built = subprocess.run(
        ["make", "-C", FIRMWARE, f"BUILD={folder}"], capture_output=True, text=True
    )
    assert (built.returncode, built.stderr) == (0, "")
    return folder / "modulator.elf"


@pytest.fixture
def qemu(image, tmp_path):
    need("qemu-system-arm")
    machine = Qemu(image, tmp_path)
    yield machine
    machine.close()
