"""Turns whatever a request to a model raised into a cause and advice for the user."""

import ssl
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlsplit

import httpx2
from django.conf import settings
from django.utils.translation import gettext as _
from pydantic_ai import exceptions as ai

from conversations.exceptions import ServiceError, UserFacingError
from conversations.models import ProviderKind
from conversations.providers import error_patterns as patterns
from conversations.providers import error_text
from conversations.providers.builtin.engine import BuiltinError
from conversations.providers.endpoint import Endpoint


class Cause(StrEnum):
    SET_UP = "set_up"
    BAD_KEY = "bad_key"
    FORBIDDEN = "forbidden"
    QUOTA = "quota"
    RATE_LIMIT = "rate_limit"
    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"
    CERTIFICATE = "certificate"
    DROPPED = "dropped"
    UNAVAILABLE = "unavailable"
    UNKNOWN_MODEL = "unknown_model"
    NO_TOOLS = "no_tools"
    NO_IMAGES = "no_images"
    SETTING = "setting"
    OVERFLOW = "overflow"
    FILTERED = "filtered"
    BLOCKED = "blocked"
    BROKEN_OFF = "broken_off"
    BAD_TOOL_CALL = "bad_tool_call"
    EMPTY = "empty"
    TOOL_LOOP = "tool_loop"
    TOO_LONG = "too_long"
    REJECTED = "rejected"
    STORAGE = "storage"
    INTERNAL = "internal"


@dataclass(frozen=True)
class Failure:
    """Why a request to a model failed, with the text to show the user."""

    cause: Cause
    text: str
    # The seconds that the provider asked us to wait, if it said.
    retry_after: float | None = None


class ModelFailure(UserFacingError):
    """A request to a model failed, and `failure` already explains why."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.text)
        self.failure = failure


class StreamDropped(Exception):
    """The provider closed the stream without finishing the reply."""


class NoAnswer(Exception):
    """The model finished its reply without saying anything."""


class BadEnding(Exception):
    """The provider ended a reply for a reason that means it is not whole. `body` is its words."""

    def __init__(self, cause: Cause, body: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.body = body


@dataclass(frozen=True)
class _Diagnosis:
    cause: Cause
    # This replaces the cause's usual advice, where the error says enough to give better.
    advice: str = ""


# The first match wins, so specific exception types come before their base classes.
_CAUSES: list[tuple[type[BaseException] | tuple[type[BaseException], ...], Cause]] = [
    (ai.ModelAuthenticationError, Cause.BAD_KEY),
    (ai.ModelQuotaExceededError, Cause.QUOTA),
    (ai.ModelRateLimitError, Cause.RATE_LIMIT),
    (ai.ModelContextWindowExceededError, Cause.OVERFLOW),
    (ai.ModelNotFoundError, Cause.UNKNOWN_MODEL),
    ((TimeoutError, ai.ModelTimeoutError, ai.ModelRequestTimeout), Cause.TIMEOUT),
    ((ai.ModelUnavailableError, ai.ModelServerError), Cause.UNAVAILABLE),
    (StreamDropped, Cause.DROPPED),
    (NoAnswer, Cause.EMPTY),
    (ai.ContentFilterError, Cause.FILTERED),
    ((ai.OutputRetriesExceeded, ai.ModelEmptyResponseError), Cause.EMPTY),
    ((ai.UsageLimitExceeded, ai.ToolRetriesExceeded), Cause.TOOL_LOOP),
    ((ai.ModelAPIError, ai.UnexpectedModelBehavior), Cause.REJECTED),
]
# Each of these causes is known by its words, whatever status they come with.
_CAUSES_BY_WORDS = [
    (patterns.BAD_TOOL_CALL, Cause.BAD_TOOL_CALL),
    (patterns.NO_TOOLS, Cause.NO_TOOLS),
    (patterns.NO_IMAGES, Cause.NO_IMAGES),
    (patterns.OVERFLOW, Cause.OVERFLOW),
    (patterns.THINKING_SETTING, Cause.SETTING),
    (patterns.NO_CREDIT, Cause.QUOTA),
    (patterns.BLOCKED, Cause.BLOCKED),
    (patterns.REGION, Cause.FORBIDDEN),
    (patterns.BAD_KEY, Cause.BAD_KEY),
]
# With these causes the error's text is a library's, not the provider's, so it is not quoted.
_UNQUOTED_CAUSES = {
    Cause.SET_UP,
    Cause.TIMEOUT,
    Cause.UNREACHABLE,
    Cause.CERTIFICATE,
    Cause.DROPPED,
    Cause.EMPTY,
    Cause.TOOL_LOOP,
    Cause.INTERNAL,
}
# What OpenSSL reports when the other end answers in plain HTTP.
_NOT_TLS_REASONS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


def explain(error: BaseException, endpoint: Endpoint | None) -> Failure:
    """Return the cause of a failed request, and what the user can do about it."""
    if isinstance(error, ModelFailure):
        return error.failure
    if isinstance(error, ServiceError):
        return Failure(Cause.SET_UP, str(error))
    if isinstance(error, BuiltinError):
        if patterns.OVERFLOW.search(str(error)):
            return _build_failure(_Diagnosis(Cause.OVERFLOW), error, endpoint)
        return Failure(Cause.SET_UP, str(error))
    return _build_failure(_diagnose(error, endpoint), error, endpoint)


def explain_listing(error: Exception, endpoint: Endpoint) -> Failure:
    """Explain a failure to list models.

    Listing bypasses pydantic-ai, so each SDK raises its own exception types, and the cause is read
    from the HTTP status instead.
    """
    if isinstance(error, ServiceError):
        return Failure(Cause.SET_UP, str(error))
    if diagnosis := _diagnose_tls(error):
        return _build_failure(diagnosis, error, endpoint)
    status = _status_of(error)
    if status == 404 or isinstance(error, ValueError | KeyError | TypeError | AttributeError):
        text = _("The server gave no list of models. Check the address: it usually ends in /v1.")
        return Failure(Cause.SET_UP, text)
    words = str(_body_of(error))
    if status is None:
        cause = Cause.UNREACHABLE
    elif status == 401 or patterns.BAD_KEY.search(words):
        cause = Cause.BAD_KEY
    elif status == 403 or patterns.REGION.search(words):
        cause = Cause.FORBIDDEN
    else:
        cause = Cause.UNAVAILABLE if status >= 500 else Cause.REJECTED
    return _build_failure(_Diagnosis(cause), error, endpoint)


def _diagnose(error: BaseException, endpoint: Endpoint | None) -> _Diagnosis:
    if isinstance(error, BadEnding):
        return _Diagnosis(error.cause)
    if isinstance(error, ai.OutputTokenLimitExceeded):
        advice = _(
            "The model reached its length limit before it had an answer. "
            "Lower its thinking effort, ask for less at once, or pick another model."
        )
        return _Diagnosis(Cause.EMPTY, advice)
    lost_connection = isinstance(error, ai.ModelConnectionError | httpx2.TransportError)
    if lost_connection and not isinstance(error, ai.ModelTimeoutError):
        if getattr(error, "in_stream", False) or getattr(error, "phase", "") == "read":
            return _Diagnosis(Cause.DROPPED)
        return _diagnose_tls(error) or _Diagnosis(Cause.UNREACHABLE)
    if isinstance(error, ai.ModelAPIError) and (diagnosis := _diagnose_words(error, endpoint)):
        return diagnosis
    for error_type, cause in _CAUSES:
        if isinstance(error, error_type):
            return _Diagnosis(cause)
    return _Diagnosis(Cause.INTERNAL)


def _diagnose_words(error: ai.ModelAPIError, endpoint: Endpoint | None) -> _Diagnosis | None:
    """Return what the provider's own words show, or None if its status says as much."""
    # The rest of the body is left out, because it may quote the conversation.
    message = error_text.quote(_body_of(error), None)
    words = f"{error.provider_error_code} {error.provider_error_type} {message}"
    status = _status_of(error)
    if patterns.OVER_MINUTE_ALLOWANCE.search(words):
        advice = _(
            "This request is larger than %(provider)s allows this account in one minute, so "
            "waiting will not help. Lower the conversation's context limit, or raise the "
            "account's limit."
        )
        return _Diagnosis(Cause.OVERFLOW, advice)
    if status == 413 or patterns.TOO_MANY_BYTES.search(words):
        advice = _(
            "The request is larger than %(provider)s accepts. Attach fewer or smaller files, "
            "or exclude the turns that hold them."
        )
        return _Diagnosis(Cause.OVERFLOW, advice)
    if patterns.TOOLS_WITH_THINKING.search(words):
        advice = _(
            "%(provider)s does not take tools together with thinking for this model over this API. "
            "Switch thinking off beside the model picker, or connect the model as “OpenAI”, "
            "which uses the Responses API."
        )
        return _Diagnosis(Cause.SETTING, advice)
    if patterns.TEMPERATURE.search(words):
        advice = _(
            "%(provider)s does not take this temperature for this model. "
            "Clear the temperature beside the model picker, then retry."
        )
        return _Diagnosis(Cause.SETTING, advice)
    if _is_outside_plan(error, words, endpoint):
        advice = _(
            "%(provider)s gives this account no quota for this request. A free key may not cover "
            "this model, or web search. Switch web search off, pick another model, or set up "
            "billing."
        )
        return _Diagnosis(Cause.QUOTA, advice)
    for pattern, cause in _CAUSES_BY_WORDS:
        if pattern.search(words):
            return _Diagnosis(cause)
    if status == 403 and isinstance(error, ai.ModelAuthenticationError):
        return _Diagnosis(Cause.FORBIDDEN)
    return None


def _is_outside_plan(error: ai.ModelAPIError, words: str, endpoint: Endpoint | None) -> bool:
    """Return whether Gemini's 429 is for something that the account never had a quota for."""
    if patterns.NOT_IN_PLAN.search(words):
        return True
    is_gemini = endpoint is not None and endpoint.kind == ProviderKind.GOOGLE
    names_no_limit = error.retry_after is None and "quotaId" not in str(error.body)
    return is_gemini and names_no_limit and bool(patterns.QUOTA_EXCEEDED.search(words))


def _diagnose_tls(error: BaseException) -> _Diagnosis | None:
    """Look for a TLS error among those that led to this one. The SDKs wrap it several times."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    if any(isinstance(link, ssl.SSLCertVerificationError) for link in chain):
        return _Diagnosis(Cause.CERTIFICATE)
    if any(getattr(link, "reason", "") in _NOT_TLS_REASONS for link in chain):
        advice = _("%(provider)s does not speak HTTPS%(address)s. Try the address with http://.")
        return _Diagnosis(Cause.SET_UP, advice)
    return None


def _status_of(error: BaseException) -> int | None:
    response = getattr(error, "response", error)
    status = getattr(response, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def _body_of(error: BaseException) -> object:
    """Return what the provider sent with an error, wherever its library keeps that."""
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.text
    if isinstance(error, ai.UnexpectedModelBehavior):
        # Its body is the whole response, which is no message.
        return error.message
    body = getattr(error, "body", None) or getattr(error, "details", None)
    if body or isinstance(error, BadEnding):
        return body
    status = _status_of(error)
    return f"HTTP {status}" if status else str(error)


def _build_failure(
    diagnosis: _Diagnosis, error: BaseException, endpoint: Endpoint | None
) -> Failure:
    # Only the host and port are shown, because a password may come before the "@".
    address = urlsplit(endpoint.base_url).netloc.rpartition("@")[2] if endpoint else ""
    text = (diagnosis.advice or _advice(diagnosis.cause)) % {
        "provider": endpoint.provider_name if endpoint else _("The model"),
        "address": f" ({address})" if address else "",
        "seconds": settings.CHATSITE_MODEL_TIMEOUT,
        "error": type(error).__name__,
    }
    retry_after = getattr(error, "retry_after", None)
    if diagnosis.cause == Cause.RATE_LIMIT and (retry_after or 0) >= 1:
        text += " " + _("It asked for a wait of %(seconds).0f seconds.") % {"seconds": retry_after}
    has_words = diagnosis.cause not in _UNQUOTED_CAUSES
    if has_words and (quote := error_text.quote(_body_of(error), endpoint)):
        text += " " + _("It said: %(quote)s") % {"quote": quote}
    return Failure(diagnosis.cause, text, retry_after)


def _advice(cause: Cause) -> str:
    return {
        Cause.BAD_KEY: _(
            "%(provider)s did not accept the API key. Enter a valid one for this provider."
        ),
        Cause.FORBIDDEN: _(
            "%(provider)s does not allow this request. Check that the account may use this API "
            "and this model, and from this region."
        ),
        Cause.QUOTA: _(
            "%(provider)s says that the account's quota or credit is used up. "
            "Check its billing, or pick another model."
        ),
        Cause.RATE_LIMIT: _(
            "%(provider)s is getting too many requests (rate limit). Wait a moment, then retry."
        ),
        Cause.TIMEOUT: _(
            "%(provider)s timed out: it sent nothing for %(seconds)s seconds. "
            "Retry, or pick another model."
        ),
        Cause.UNREACHABLE: _(
            "%(provider)s could not be reached%(address)s. "
            "Check the address and the network, and that the server is running."
        ),
        Cause.CERTIFICATE: _(
            "%(provider)s has a certificate that is not trusted%(address)s, so nothing was sent. "
            "If your own authority signed it, set SSL_CERT_FILE to that authority's certificate."
        ),
        Cause.DROPPED: _(
            "%(provider)s dropped the connection before the reply was finished. "
            "What arrived is kept."
        ),
        Cause.UNAVAILABLE: _("%(provider)s is having trouble. Retry in a moment."),
        Cause.UNKNOWN_MODEL: _(
            "%(provider)s does not have this model. Check its name and the address."
        ),
        Cause.NO_TOOLS: _(
            "%(provider)s refuses tools for this model. Pick another model, or set "
            "in the admin that this one cannot use tools."
        ),
        Cause.NO_IMAGES: _(
            "%(provider)s refuses images for this model. Pick a model that sees images, or set "
            "in the admin that this one cannot."
        ),
        Cause.SETTING: _(
            "%(provider)s does not take this thinking effort for this model. Choose another "
            "beside the model picker, or change the model's own in the admin."
        ),
        Cause.OVERFLOW: _("The request is too long for this model. Pick one with a larger window."),
        Cause.FILTERED: _(
            "%(provider)s stopped the reply with its content filter. "
            "Retry, put the request another way, or pick another model."
        ),
        Cause.BLOCKED: _(
            "%(provider)s blocked the request with its content filter. "
            "Put it another way, or pick another model."
        ),
        Cause.BROKEN_OFF: _(
            "%(provider)s broke off the reply before it was finished. Retry, or pick another model."
        ),
        Cause.BAD_TOOL_CALL: _(
            "The model wrote a tool call that %(provider)s could not read. "
            "Retry, or pick another model."
        ),
        Cause.EMPTY: _("The model gave no answer. Retry, or pick another model."),
        Cause.TOOL_LOOP: _(
            "The model kept calling tools without answering, so it was stopped. "
            "Retry, or put the request another way."
        ),
        Cause.REJECTED: _("%(provider)s refused the request."),
        Cause.INTERNAL: _(
            "Chatsite ran into an error of its own (%(error)s). The server's log has the details."
        ),
    }[cause]
