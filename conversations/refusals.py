"""Why an operation was not carried out, in words for the user. Nothing was changed."""


class Refusal(Exception):
    """Every entry point shows the text. HTTP also uses the status."""

    status = 400


class NotFound(Refusal):
    status = 404


class Busy(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class Unavailable(Refusal):
    status = 503
