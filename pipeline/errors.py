"""The errors that are reported to the user without a traceback."""


class UserError(Exception):
    """Invalid input or settings. The message names the parameter, its value and the remedy."""


class StaleArtifactError(UserError):
    """A stored file is missing, corrupt or built from other inputs. The caller adds how to rebuild it."""


class DivergenceError(UserError):
    """Training produced a non-finite loss."""


def summarize_error(error: BaseException) -> str:
    """Return the first line of `error`'s message, or its class name if the message is empty."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
