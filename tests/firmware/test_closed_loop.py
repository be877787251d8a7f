import numpy as np

from lifilab.bench.bench import Bench
from lifilab.positioning.methods.trilateration import Trilateration
from lifilab.rig.files import load_rig


def test_from_the_host_through_the_firmware_and_the_light_to_a_position(qemu):
    rig = load_rig("one-board").with_changes(modulators=[{"port": qemu.url, "timeout_s": 3}])
    truth_m = np.array([1.1, 1.9, rig.receiver.height_m])
    with Bench(rig) as bench:
        bench.scene.move_to(truth_m)
        # Only what the firmware wrote to its timers can light the scene.
        assert bench.capture().flags.all()
        for name, (_, channel) in rig.wiring().items():
            bench.scene.drive(name, *qemu.wave(channel), on=True)
        frame = bench.capture()
    assert not frame.flags.any()
    position_m = Trilateration(rig.layout()).fit(frame.rss[None]).predict(frame.rss[None])[0]
    assert np.linalg.norm(position_m[:2] - truth_m[:2]) < 0.02
    assert [qemu.wave(channel)[1] for channel in (1, 2, 3, 4)] == [0] * 4
