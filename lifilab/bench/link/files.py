"""Sending a file over a bench."""

from lifilab.bench.bench import Bench
from lifilab.bench.link.link_bench import open_link
from lifilab.link.profile import Profile
from lifilab.link.report import LinkReport
from lifilab.link.transfer import Inbox, packets
from lifilab.support.outputs import StrPath, new_file
from lifilab.support.progress import Progress, Step, silent

_RECORDS_A_FRAME = 5  # A frame that is spoilt is still looping, so it is simply captured again.


def send_file(
    bench: Bench,
    path: StrPath,
    output: StrPath,
    profile: StrPath | Profile | None = None,
    *,
    modem: str = "dco",
    overwrite: bool = False,
    progress: Progress = silent,
) -> LinkReport:
    """Send a file a frame at a time, and write what arrives only if it is whole.

    Without a profile, the link is first measured for `modem`.
    """
    with (
        new_file(output, overwrite=overwrite) as scratch,
        scratch.open("w+b") as file,
        open_link(bench, profile, modem) as (link, fitted, _),
    ):
        sender = fitted.build()
        inbox = Inbox(file, sender)
        for done, bits in enumerate(packets(path, sender), 1):
            link.play(sender.modulate(bits), fitted)
            records = (link.record_of(link.capture()) for _ in range(_RECORDS_A_FRAME))
            added = (inbox.add(frame, each) for each in records for frame in sender.receive(each))
            if not any(added):
                break
            progress(Step("frames", done, 0))
        return inbox.verified_report()
