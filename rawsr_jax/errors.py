"""The error that users are meant to read."""


class InputError(ValueError):
    """A file or a setting cannot be used. The message is one line that gives the cause."""


class MissingDataset(InputError):
    """No build of that name exists."""


class UsageError(InputError):
    """The options contradict each other, or are out of range."""
