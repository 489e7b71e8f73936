"""The exceptions that reach a caller. A bad record is never one: it is an `invalid` result."""


class Error(Exception):
    """The base of everything that mmpipe raises."""


class ConfigError(Error):
    """A wrong call or config, or an input path that matches no file. Nothing was changed."""


class RunError(Error):
    """The work did not finish. What did is kept, and running again resumes."""


class LockedError(Error):
    """Another run holds the output."""
