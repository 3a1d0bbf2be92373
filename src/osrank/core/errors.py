"""Errors that a user can put right."""


class OsrankError(Exception):
    """Bad input or a broken environment. The message is one line: the cause, then the fix."""


class UnusableImageError(OsrankError):
    """One image cannot be used; the others still can.

    `reason` is a short phrase without names, so that drops can be counted by it.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
