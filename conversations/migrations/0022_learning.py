import django.db.models.deletion
import django.utils.translation
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("conversations", "0021_token_scopes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="LearningStatus",
            fields=[
                (
                    "owner",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("claimed_until", models.DateTimeField(null=True)),
                ("last_run_at", models.DateTimeField(null=True)),
                ("seen_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="LearningTask",
            fields=[
                (
                    "conversation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="learning_task",
                        serialize=False,
                        to="conversations.conversation",
                    ),
                ),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("whole_history", models.BooleanField(default=False)),
                (
                    "language",
                    models.CharField(default=django.utils.translation.get_language, max_length=10),
                ),
                ("error", models.TextField(blank=True)),
                ("failures", models.PositiveSmallIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="preferences",
            name="learn_answered",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="turn",
            name="learning",
            field=models.CharField(
                blank=True,
                choices=[("queued", "Queued"), ("read", "Read"), ("failed", "Failed")],
                max_length=6,
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="expense",
            name="purpose",
            field=models.CharField(
                choices=[
                    ("reply", "Reply"),
                    ("title", "Title"),
                    ("summary", "Summary"),
                    ("learning", "Learning"),
                ],
                max_length=12,
            ),
        ),
        migrations.AlterField(
            model_name="preferences",
            name="learn",
            field=models.BooleanField(default=False, verbose_name="Learn from my conversations"),
        ),
        migrations.AlterField(
            model_name="preferences",
            name="share_local",
            field=models.BooleanField(
                default=False, verbose_name="Let hosted models use my local conversations"
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("learning__isnull", False)),
                fields=["conversation", "learning"],
                name="turns_by_learning",
            ),
        ),
        migrations.AddField(
            model_name="learningtask",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
    ]
