"""What estimators and predictors share: a name, settings, and a state that a file can hold."""

import inspect
from typing import Any, ClassVar, Self

from lifilab.errors import InputError
from lifilab.support.registry import register
from lifilab.support.state import State


class Model:
    """Anything that `save_model` writes and `load_model` reads.

    A subclass says what it has learned in `_get_state`, and takes that back in `_set_state`. When
    those keys or their meaning change, it raises `state_version` and adds a step to `_migrate`.
    """

    kind: ClassVar[str]
    method: str
    """The name that commands and model files use. By default, the class's name in lower case."""
    state_version: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        cls.method = vars(cls).get("method", cls.__name__.lower())
        register(cls.kind, cls.method, cls)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def require_fitted(self) -> None:
        """Raise `InputError` if it has not been trained."""
        raise NotImplementedError

    def to_state(self) -> tuple[dict[str, Any], State]:
        """The settings, which must suit JSON, and the state. They make the same model again."""
        self.require_fitted()
        return self.get_params(), self._get_state() | {"state_version": self.state_version}

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        """The inverse of `to_state`, for this `state_version` or any earlier one."""
        model = cls(**settings)
        model._restore(state)
        return model

    def _restore(self, state: State) -> None:
        stored = state.pop("state_version", 1)
        if stored > self.state_version:
            raise InputError(
                f"its {self.method} state has version {stored}, and this release reads up to "
                f"{self.state_version}; upgrade the package that has the method"
            )
        for version in range(stored, self.state_version):
            state = self._migrate(state, version)
        self._set_state(state)

    def _get_state(self) -> State:
        raise NotImplementedError

    def _set_state(self, state: State) -> None:
        raise NotImplementedError

    def _migrate(self, state: State, version: int) -> State:
        """A state of `version`, made into one of the next version."""
        raise InputError(f"{self.method} cannot read its state of version {version}: train again")
