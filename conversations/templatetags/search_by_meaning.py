"""The template tag that `{% load search_by_meaning %}` provides.

It queries the database, so a template that uses it must be rendered in a thread.
"""

from django import template

from conversations.services import search_by_meaning

register = template.Library()


@register.inclusion_tag("chat/search_notice.html")
def search_notice(owner_id: int, found: object) -> dict[str, object]:
    """Say so if search by meaning is not fully working for this user. `found` is the results."""
    return {"state": search_by_meaning.state_for(owner_id), "found": found}
