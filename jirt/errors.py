"""The errors that users can fix, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any, SupportsInt


class JirtError(ValueError):
    """A problem with the input. The message names the cause and the remedy."""


class DataError(JirtError):
    """The table cannot be used as it stands."""


class ModelError(JirtError):
    """The model or its parameters cannot be used as they stand."""


class FileError(JirtError):
    """A result cannot be saved to this file, or loaded from it."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a fit. `params` are the best so far, by label, and `loglik` is theirs under the latest rule."""

    def __init__(self, params: Any, loglik: float) -> None:
        super().__init__(
            f"The fit had reached a log-likelihood of {loglik:.2f}. To go on from there, pass this exception's params "
            "as init=; in a notebook or at the prompt they are sys.last_exc.params."
        )
        self.params, self.loglik = params, loglik

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.params, self.loglik)


class ConvergenceWarning(UserWarning):
    """A result did not reach the accuracy that it aims for."""


def listing(names: Iterable[object], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    shown = [str(name) for name in names]
    rest = len(shown) - most
    return ", ".join(shown[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if int(number) == 1 else 's'}"


def suggestion(wanted: object, known: Iterable[str], what: str) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    names = {name.lower(): name for name in known}
    if near := get_close_matches(str(wanted).lower(), names, n=1, cutoff=0.65):
        return f'Did you mean "{names[near[0]]}"?'
    return f"The {what} are {listing(names.values(), 12)}." if names else f"There are no {what}."


def one_of[T](name: str, value: T, *known: str) -> T:
    if not isinstance(value, str) or value not in known:
        *most, last = (f'"{option}"' for option in known)
        raise ModelError(f"{name}={value!r} is not known. Use {', '.join(most)} or {last}.")
    return value


def true_or_false(name: str, value: object) -> None:
    if isinstance(value, str) or value not in (True, False):
        raise ModelError(f"{name} must be True or False, not {value!r}.")


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)
