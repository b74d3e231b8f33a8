"""Excludes the hidden regenerations of turns that were excluded one version at a time.

The agent's search would otherwise go on finding their words. A version on the current branch is
left alone, since the page shows that it is sent.
"""

from django.db import migrations


def exclude_hidden_versions(apps, schema_editor):
    Turn = apps.get_model("conversations", "Turn")
    Summary = apps.get_model("conversations", "Summary")
    # Chatsite itself excludes some turns that fail, and their retries are meant to be sent.
    for turn in list(Turn.objects.filter(excluded=True).exclude(status="failed").defer("replay")):
        turns = Turn.objects.filter(conversation_id=turn.conversation_id)
        versions = turns.filter(
            parent_id=turn.parent_id,
            on_branch=False,
            excluded=False,
            messages__position=0,
            messages__content__in=turn.messages.filter(position=0).values("content"),
        )
        covering = set(versions.values_list("id", flat=True))
        if not covering:
            continue
        turns.filter(id__in=covering).update(excluded=True, excluded_by_user=True)
        # A parent's id is below its children's, so one pass finds every turn after the versions.
        hidden = turns.filter(on_branch=False).order_by("id")
        for turn_id, parent_id in hidden.values_list("id", "parent_id"):
            if parent_id in covering:
                covering.add(turn_id)
        summaries = Summary.objects.filter(conversation_id=turn.conversation_id)
        for summary_id, through_id in list(summaries.values_list("id", "through_id")):
            if through_id in covering:
                summaries.filter(id=summary_id).update(stale=True)


class Migration(migrations.Migration):
    dependencies = [("conversations", "0013_exclusion")]

    operations = [migrations.RunPython(exclude_hidden_versions, migrations.RunPython.noop)]
