import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("conversations", "0027_generated_attachment"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="chatmodel",
            name="groups",
            field=models.ManyToManyField(
                blank=True,
                help_text="Only their members and superusers may use it. With none, everyone may.",
                related_name="chat_models",
                to="auth.group",
                verbose_name="limited to groups",
            ),
        ),
        migrations.AddField(
            model_name="toolserver",
            name="groups",
            field=models.ManyToManyField(
                blank=True,
                help_text="Only their members and superusers may use it. With none, everyone may.",
                related_name="tool_servers",
                to="auth.group",
                verbose_name="limited to groups",
            ),
        ),
        migrations.CreateModel(
            name="AdminAccess",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reader", models.CharField(max_length=150)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("transcript", "Read the conversation"),
                            ("inspector", "Saw what the model was sent"),
                            ("search", "Found it by searching messages"),
                            ("quotation", "Saw a quotation behind a note"),
                            ("password", "Set your password, or made a link that does"),
                            ("email", "Changed your email address"),
                        ],
                        max_length=10,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("password_mark", models.CharField(blank=True, editable=False, max_length=64)),
                ("may_reset_staff", models.BooleanField(default=False, editable=False)),
                (
                    "email",
                    models.EmailField(
                        blank=True,
                        help_text="Optional. The account gets this address, for resetting its password.",
                        max_length=254,
                        verbose_name="email address",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("expires_at", models.DateTimeField(verbose_name="expires")),
                ("used_at", models.DateTimeField(null=True, verbose_name="used")),
                (
                    "created_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="made by",
                    ),
                ),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True, related_name="+", to="auth.group", verbose_name="groups"
                    ),
                ),
                (
                    "resets",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="resets the password of",
                    ),
                ),
            ],
            options={
                "verbose_name": "invitation",
                "verbose_name_plural": "invitations",
                "ordering": ["-id"],
                "default_permissions": ["add", "view", "delete"],
            },
        ),
    ]
