"""Errors that a user can act on. The command line prints these with no traceback."""

import errno


class HgnError(Exception):
    """A fault in the input or the request. The message gives the file, cause and remedy."""


class CorruptStoreError(HgnError):
    """A file of a store is missing, or is not what was written."""

    _REMEDY = (
        ". The store is damaged: restore this file from a copy, "
        "or convert the sources again with --replace."
    )

    @classmethod
    def at(cls, path: str, cause: str) -> CorruptStoreError:
        return cls(f"{path}: {cause}{cls._REMEDY}")

    @property
    def fault(self) -> str:
        """The file and the cause alone."""
        return str(self).removesuffix(self._REMEDY)


class DamagedMemberError(HgnError):
    """One source file cannot be used. The caller knows which, so the message is the cause."""


class NotAStoreError(HgnError):
    """The path holds no store."""


def describe_os_error(error: OSError) -> str:
    """Give the file, the cause and, where there is a usual one, the remedy."""
    remedy = ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        remedy = " Make room and run the same command again: finished work is kept."
    elif error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        remedy = " Check its owner and permissions."
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}.{remedy}"
