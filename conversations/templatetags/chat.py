from django import template
from django.templatetags.static import static
from django.utils.html import format_html

from memory.writing import direction_of

register = template.Library()
register.filter("direction", lambda text: direction_of(str(text)))


@register.simple_tag
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon {}" aria-hidden="true"><use href="{}#{}"/></svg>',
        f"icon-{name}",
        static("chatsite/icons.svg"),
        name,
    )


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"
