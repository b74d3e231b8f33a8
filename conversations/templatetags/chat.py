"""The template tags and filters that `{% load chat %}` provides: icons, numbers and direction."""

from decimal import Decimal
from functools import cache

from django import template
from django.templatetags.static import static
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from conversations.providers import usage
from conversations.rendering import bidi, charts, model_names, plain
from memory.text.scripts import direction_of

# `by_line` leaves longer text alone, rather than make an element for each of its lines.
_MAX_LINES = 300

register = template.Library()
register.filter("direction", lambda text: direction_of(str(text)))
register.filter("connection_name", model_names.connection_name)
register.filter("local_or_hosted", model_names.local_or_hosted)


@register.simple_tag
@cache
def icon(name: str) -> str:
    """Return an inline SVG that shows the named symbol from `icons.svg`."""
    return format_html(
        '<svg class="icon {}" aria-hidden="true"><use href="{}#{}"/></svg>',
        f"icon-{name}",
        static("chatsite/icons.svg"),
        name,
    )


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"


@register.filter
def dollars(cost: Decimal | None) -> str:
    return "–" if cost is None else usage.dollars(cost)


@register.filter
def price(dollars_a_million: Decimal) -> str:
    """Format a price with at least two decimals, and more only where it needs them."""
    whole, _point, decimals = f"{dollars_a_million:.6f}".partition(".")
    return f"${whole}.{decimals.rstrip('0'):0<2}"


@register.filter
def seconds(milliseconds: float | None) -> str:
    return "–" if milliseconds is None else charts.format_seconds(milliseconds)


@register.filter
def isolated(text: str) -> SafeString:
    """Show one line of a user's text in its own direction, with any code in it in order."""
    return mark_safe(plain.render_line(str(text)))


@register.filter
def in_order(text: str) -> str:
    """Show text as it is, for an element whose `dir` is the text's `direction`."""
    text = str(text)
    return mark_safe(bidi.escape_right_to_left(text)) if direction_of(text) == "rtl" else text


@register.filter
def by_line(text: str) -> str:
    """Wrap each line in a span with its own text direction.

    A browser would go by a line's first letter, which may belong to a label in another script.
    JSON is kept in order as code is. ASCII text and very long text are returned as they are.
    """
    if text.startswith(("{", "[\n")):
        return mark_safe(bidi.in_running_order(escape(text)))
    lines = text.split("\n")
    if text.isascii() or len(lines) > _MAX_LINES:
        return text
    directed = ((direction_of(line), line or " ") for line in lines)
    return format_html_join("", '<span class="line" dir="{}">{}</span>', directed)
