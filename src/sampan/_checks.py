"""One message form for the plain Python arguments of schedulers, datasets and loaders."""

from numbers import Integral, Real


class Arguments:
    """Checks the arguments of one call. `error` varies because programs catch the type that Paddle raises."""

    def __init__(self, caller: object) -> None:
        self._caller = caller if isinstance(caller, str) else type(caller).__name__

    def require(self, ok: object, name: str, value: object, rule: str, error: type[Exception] = ValueError) -> None:
        if not ok:
            raise error(f"{self._caller}: {name} must be {rule}, but got {value!r:.200}.")

    def number(self, name: str, value: object) -> None:
        self.require(isinstance(value, Real), name, value, "a number", TypeError)

    def numeric(self, **values: object) -> None:
        """Refuses text and None. Whatever else may act as a number, such as a tensor, passes."""
        for name, value in values.items():
            self.require(not isinstance(value, str | None), name, value, "a number", TypeError)

    def non_negative(self, name: str, value: float) -> None:
        self.number(name, value)
        self.require(value >= 0, name, value, "zero or more")

    def count(
        self, name: str, value: int, error: type[Exception] = ValueError, type_error: type[Exception] | None = None
    ) -> None:
        self.require(isinstance(value, Integral), name, value, "a positive integer", type_error or error)
        self.require(value > 0, name, value, "a positive integer", error)

    def flag(self, name: str, value: object, error: type[Exception]) -> None:
        self.require(isinstance(value, bool), name, value, "True or False", error)

    def choice(self, name: str, value: object, *choices: object) -> None:
        self.require(value in choices, name, value, " or ".join(map(repr, choices)))
