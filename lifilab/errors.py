"""Errors whose message is fit to show to a user as it stands."""


class LifilabError(Exception):
    """The base of every error that lifilab raises on purpose.

    `setting` names the argument that would mend it, such as "rate_hz". The message itself suits
    every interface, and the command line adds the option that stands for that argument.
    """

    def __init__(self, *message: object, setting: str | None = None) -> None:
        super().__init__(*message)
        self.setting = setting


class InputError(LifilabError, ValueError):
    """A file, an option or an array is wrong, or past a limit."""


class InstrumentError(LifilabError):
    """An instrument cannot be reached, or gave a reply that cannot be trusted."""


class StorageError(LifilabError):
    """An output cannot be written."""


class Cancelled(LifilabError):
    """Raised by a progress callback to end the work that called it."""
