"""One take's label files, read on demand, with each fault laid at its file's door."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import Any

import msgspec

from hograspnet_io.errors import DamagedMemberError

ROLE_MARK = "#"

type Parser[Parsed] = Callable[[bytes], Parsed]
Fetch = Callable[[Sequence[str]], Iterator[bytes | DamagedMemberError]]

_UNEXPECTED = (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError)


@contextmanager
def as_damage() -> Iterator[None]:
    """Let a converter index and reshape freely: what does not fit is the file's fault."""
    try:
        yield
    except KeyError as error:
        raise DamagedMemberError(f"it has no {error}") from None
    except (*_UNEXPECTED, msgspec.DecodeError) as error:
        raise DamagedMemberError(f"it is not as its format describes ({error})") from None


class Take:
    """Files by their role.

    Attributes:
        context: the shared files, as `read_context` gives them.
        faults: the cause of each damaged file's fault.
        latest: the file that answers for a fault of the take as a whole.
        notes: what was noticed and accepted, with the number of rows.
        lacks_context: set it if shared files would have given more.
    """

    def __init__(
        self,
        name: str,
        roles: Set[str],
        fetch: Fetch,
        context: Mapping[str, Any],
        omitted: Collection[str] = (),
    ) -> None:
        self.name, self.roles, self.context = name, roles, context
        self.faults: dict[str, str] = {}
        self.latest = min(roles)
        self.notes: Counter[str] = Counter()
        self.lacks_context = False
        self._fetch, self._omitted = fetch, omitted
        self._by_folder: dict[str, list[str]] = {}
        for folder, _, number in (role.rpartition("/") for role in roles):
            self._by_folder.setdefault(folder, []).append(number)

    def wants(self, field: str) -> bool:
        return field not in self._omitted

    def read[Parsed](self, role: str, parse: Parser[Parsed], named: str = "") -> Parsed:
        """Read a file without which the take has no rows. `named` is what users know it as."""
        if role not in self.roles:
            raise DamagedMemberError(f"{self.name} also needs {named or role}; give them together")
        self.latest = role
        return _parsed(next(self._fetch([role])), parse)

    def optional[Parsed](self, role: str, parse: Parser[Parsed]) -> Parsed | None:
        """Return None for a file that is absent or damaged."""
        return self.many([role], parse).get(role)

    def many[Parsed](self, roles: Collection[str], parse: Parser[Parsed]) -> dict[str, Parsed]:
        """Read those of the files that are there and sound."""
        present, sound = [role for role in roles if role in self.roles], {}
        for role, data in zip(present, self._fetch(present), strict=True):
            try:
                sound[role] = _parsed(data, parse)
            except DamagedMemberError as error:
                self.faults[role] = str(error)
        return sound

    def numbers(self, folder: str) -> list[int]:
        """List the n of every role `folder/n`."""
        return sorted(map(int, self._by_folder.get(folder, ())))

    def each[Parsed](
        self, folder: str, parse: Parser[Parsed], numbers: Collection[int] | None = None
    ) -> dict[int, Parsed]:
        """Read the sound files `folder/n` by their n: all of them, or those given."""
        roles = [f"{folder}/{n}" for n in (self.numbers(folder) if numbers is None else numbers)]
        sound = self.many(roles, parse)
        self.latest = next(iter(sound), self.latest)
        return {int(role.rpartition("/")[2]): value for role, value in sound.items()}

    def shared(self, key: str, named: str) -> Any:
        """Return a shared file without which the take has no rows."""
        if key not in self.context:
            raise DamagedMemberError(f"{self.name} also needs {named}; give them together")
        return self.context[key]


def _parsed[Parsed](data: bytes | DamagedMemberError, parse: Parser[Parsed]) -> Parsed:
    if isinstance(data, DamagedMemberError):
        raise data
    with as_damage():
        return parse(data)
