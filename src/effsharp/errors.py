"""Errors that the pipeline shows as a message, without a traceback."""


class InputError(ValueError):
    """A config, data file or result file cannot be used. The message names the cause."""
