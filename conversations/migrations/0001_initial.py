import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import conversations.models.conversation


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Preferences",
            fields=[
                (
                    "owner",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="preferences",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "instructions",
                    models.TextField(
                        blank=True, max_length=8000, verbose_name="Personal instructions"
                    ),
                ),
                ("language", models.CharField(blank=True, max_length=8, verbose_name="Language")),
                (
                    "time_zone",
                    models.CharField(blank=True, max_length=64, verbose_name="Time zone"),
                ),
                (
                    "daily_token_limit",
                    models.PositiveBigIntegerField(
                        blank=True,
                        help_text="Leave empty to follow CHATSITE_DAILY_TOKENS, which is off by default.",
                        null=True,
                        verbose_name="daily token limit",
                    ),
                ),
            ],
            options={
                "verbose_name": "limits",
                "verbose_name_plural": "limits",
            },
        ),
        migrations.CreateModel(
            name="Provider",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("google", "Gemini"),
                            ("openai", "OpenAI"),
                            ("openai-chat", "OpenAI, through chat completions"),
                            ("anthropic", "Anthropic"),
                            ("ollama", "Ollama"),
                            ("llamacpp", "llama.cpp"),
                            ("lmstudio", "LM Studio"),
                            ("vllm", "vLLM"),
                            ("local", "Other OpenAI-compatible server"),
                            ("builtin", "Built-in"),
                        ],
                        max_length=20,
                        verbose_name="kind",
                    ),
                ),
                (
                    "prefix",
                    models.SlugField(
                        blank=True,
                        help_text="Starts the names of its models. Needed only for a second one of a kind.",
                        unique=True,
                        verbose_name="prefix",
                    ),
                ),
                (
                    "base_url",
                    models.CharField(
                        blank=True,
                        help_text="Leave empty for the usual one. A server's address ends in /v1.",
                        max_length=500,
                        verbose_name="address",
                    ),
                ),
                ("sealed_key", models.TextField(blank=True, editable=False, serialize=False)),
            ],
            options={
                "verbose_name": "provider",
                "verbose_name_plural": "providers",
                "ordering": ["prefix"],
            },
        ),
        migrations.CreateModel(
            name="ToolServer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="Shown to users, and put in front of the names of its tools.",
                        max_length=24,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z][A-Za-z0-9-]*\\Z",
                                "Use Latin letters, digits and hyphens.",
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                (
                    "command",
                    models.CharField(
                        blank=True,
                        help_text="With its arguments. It runs on this server, as the user who runs Chatsite.",
                        max_length=2000,
                        verbose_name="command",
                    ),
                ),
                (
                    "url",
                    models.CharField(
                        blank=True,
                        help_text="Instead, for streamable HTTP.",
                        max_length=500,
                        verbose_name="address",
                    ),
                ),
                ("sealed_secrets", models.TextField(blank=True, editable=False, serialize=False)),
                (
                    "timeout",
                    models.PositiveIntegerField(
                        default=60,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(3600),
                        ],
                        verbose_name="seconds for a call",
                    ),
                ),
                ("enabled", models.BooleanField(default=True, verbose_name="offered to users")),
            ],
            options={
                "verbose_name": "MCP server",
                "verbose_name_plural": "MCP servers",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=80, verbose_name="name")),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("ending", models.CharField(editable=False, max_length=4)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("last_used_at", models.DateTimeField(editable=False, null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="api_tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
                "verbose_name_plural": "API tokens",
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("title", models.CharField(blank=True, max_length=200)),
                ("titled_by_model", models.BooleanField(default=False)),
                ("model", models.CharField(blank=True, max_length=400)),
                ("send_tool_history", models.BooleanField(default=True)),
                ("use_memory", models.BooleanField(default=True)),
                ("use_search", models.BooleanField(default=True)),
                ("private", models.BooleanField(default=False)),
                ("web_search", models.BooleanField(default=False)),
                ("tool_servers", models.JSONField(blank=True, default=list)),
                ("instructions", models.TextField(blank=True)),
                ("starred", models.BooleanField(default=False)),
                ("archived", models.BooleanField(default=False)),
                ("origin", models.CharField(blank=True, max_length=80)),
                ("deleted_turns", models.JSONField(blank=True, default=list)),
                ("context_tokens", models.PositiveIntegerField(blank=True, null=True)),
                ("revision", models.PositiveIntegerField(default=0)),
                ("compacting_until", models.DateTimeField(blank=True, null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "updated_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="last activity"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="owner",
                    ),
                ),
            ],
            options={
                "verbose_name": "conversation",
                "verbose_name_plural": "conversations",
                "permissions": [("read_transcripts", "Can read every user's transcripts")],
            },
        ),
        migrations.CreateModel(
            name="Expense",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.CharField(blank=True, max_length=400)),
                ("input_tokens", models.PositiveIntegerField(default=0)),
                ("cached_tokens", models.PositiveIntegerField(default=0)),
                ("output_tokens", models.PositiveIntegerField(default=0)),
                (
                    "cost",
                    models.DecimalField(blank=True, decimal_places=8, max_digits=14, null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "purpose",
                    models.CharField(
                        choices=[("reply", "Reply"), ("title", "Title"), ("summary", "Summary")],
                        max_length=12,
                    ),
                ),
                ("failed", models.BooleanField(default=False)),
                ("first_text_ms", models.PositiveIntegerField(null=True)),
                ("saved_by_compaction", models.PositiveBigIntegerField(default=0)),
                ("saved_by_tool_filter", models.PositiveBigIntegerField(default=0)),
                (
                    "conversation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="expenses",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "usage",
                "verbose_name_plural": "usage",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="File",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("size", models.PositiveIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[("image", "image"), ("pdf", "pdf"), ("text", "text")], max_length=8
                    ),
                ),
                ("media_type", models.CharField(max_length=40)),
                ("text_tokens", models.PositiveIntegerField(default=0)),
                ("native_tokens", models.PositiveIntegerField(default=0)),
                ("pages", models.PositiveIntegerField(default=0)),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("compact", "Compact conversations"), ("import", "Import")],
                        max_length=20,
                        verbose_name="kind",
                    ),
                ),
                ("arguments", models.JSONField(default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("uploading", "Uploading"),
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=12,
                        verbose_name="state",
                    ),
                ),
                ("heartbeat", models.DateTimeField(null=True)),
                ("done", models.PositiveBigIntegerField(default=0)),
                ("total", models.PositiveBigIntegerField(default=0)),
                ("report", models.TextField(blank=True, verbose_name="report")),
                ("result", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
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
                "verbose_name": "job",
                "verbose_name_plural": "jobs",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.PositiveIntegerField()),
                (
                    "role",
                    models.CharField(
                        choices=[("user", "user"), ("assistant", "assistant"), ("tool", "tool")],
                        max_length=12,
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("text", "text"),
                            ("thinking", "thinking"),
                            ("tool_call", "tool_call"),
                            ("tool_result", "tool_result"),
                        ],
                        max_length=12,
                    ),
                ),
                ("content", models.TextField(blank=True)),
                ("tool_name", models.TextField(blank=True)),
                ("tool_args", models.TextField(blank=True)),
                ("call_id", models.TextField(blank=True)),
                ("failed", models.BooleanField(default=False)),
                ("by_provider", models.BooleanField(default=False)),
                (
                    "approval",
                    models.CharField(
                        blank=True,
                        choices=[("asked", "asked"), ("allowed", "allowed"), ("denied", "denied")],
                        max_length=8,
                    ),
                ),
                ("change_id", models.BigIntegerField(blank=True, null=True)),
                ("sources", models.JSONField(blank=True, default=list)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "pinned_in",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="conversations.conversation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "file",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attachments",
                        to="conversations.file",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attachments",
                        to="conversations.message",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("slot", models.BigIntegerField(primary_key=True, serialize=False)),
                ("key", models.BigIntegerField()),
                ("start", models.PositiveIntegerField(default=0)),
                ("end", models.PositiveIntegerField(default=0)),
                ("text", models.TextField(blank=True)),
                ("terms", models.TextField()),
                ("embedded", models.BooleanField(default=False)),
                (
                    "message",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="passages",
                        to="conversations.message",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Embedding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.CharField(max_length=400)),
                ("vector", models.BinaryField()),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "passage",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, to="conversations.passage"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ChatModel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="As the provider spells it.", max_length=300, verbose_name="name"
                    ),
                ),
                (
                    "label",
                    models.CharField(
                        blank=True,
                        help_text="Shown in the picker instead.",
                        max_length=80,
                        verbose_name="label",
                    ),
                ),
                (
                    "window",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The most tokens that it can hold. Leave empty to use what is known of it.",
                        null=True,
                        verbose_name="window",
                    ),
                ),
                (
                    "thinking",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("off", "Off"),
                            ("minimal", "Minimal"),
                            ("low", "Low"),
                            ("medium", "Medium"),
                            ("high", "High"),
                        ],
                        help_text="Leave empty for the model's own default.",
                        max_length=10,
                        verbose_name="thinking effort",
                    ),
                ),
                ("has_tools", models.BooleanField(default=True, verbose_name="can use tools")),
                (
                    "sees_images",
                    models.BooleanField(
                        blank=True,
                        help_text="If unknown, a hosted model is taken to, and a local one not to.",
                        null=True,
                        verbose_name="can see images",
                    ),
                ),
                ("enabled", models.BooleanField(default=True, verbose_name="offered to users")),
                ("is_default", models.BooleanField(default=False, verbose_name="default")),
                (
                    "for_summaries",
                    models.BooleanField(
                        default=False,
                        help_text="For every conversation, even one that is held with a local model.",
                        verbose_name="writes summaries and titles",
                    ),
                ),
                (
                    "provider",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chat_models",
                        to="conversations.provider",
                    ),
                ),
            ],
            options={
                "verbose_name": "model",
                "verbose_name_plural": "models",
                "ordering": ["provider__prefix", "name"],
            },
        ),
        migrations.CreateModel(
            name="Shelf",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("passage_count", models.PositiveIntegerField(default=0)),
                ("word_count", models.PositiveBigIntegerField(default=0)),
                (
                    "conversation",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shelf",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "file",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shelf",
                        to="conversations.file",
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
        ),
        migrations.AddField(
            model_name="passage",
            name="shelf",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="passages",
                to="conversations.shelf",
            ),
        ),
        migrations.CreateModel(
            name="ServerTool",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, verbose_name="name")),
                ("description", models.TextField(blank=True, verbose_name="description")),
                ("schema", models.TextField()),
                ("safe", models.BooleanField(default=False, verbose_name="runs without asking")),
                ("enabled", models.BooleanField(default=True, verbose_name="offered")),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tools",
                        to="conversations.toolserver",
                    ),
                ),
            ],
            options={
                "verbose_name": "tool",
                "verbose_name_plural": "tools",
                "ordering": ["server__name", "name"],
            },
        ),
        migrations.CreateModel(
            name="ToolUse",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("failed", models.BooleanField(default=False)),
                (
                    "expense",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tool_uses",
                        to="conversations.expense",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.CharField(blank=True, max_length=400)),
                ("input_tokens", models.PositiveIntegerField(default=0)),
                ("cached_tokens", models.PositiveIntegerField(default=0)),
                ("output_tokens", models.PositiveIntegerField(default=0)),
                (
                    "cost",
                    models.DecimalField(blank=True, decimal_places=8, max_digits=14, null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "uid",
                    models.CharField(
                        default=conversations.models.conversation.new_uid, max_length=16
                    ),
                ),
                ("on_branch", models.BooleanField(default=True)),
                ("excluded", models.BooleanField(default=False)),
                ("outside", models.BooleanField(default=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("done", "Done"),
                            ("stopped", "Stopped"),
                            ("failed", "Failed"),
                            ("interrupted", "Interrupted"),
                        ],
                        default="running",
                        max_length=12,
                    ),
                ),
                ("heartbeat", models.DateTimeField(blank=True, null=True)),
                ("stop_requested", models.BooleanField(default=False)),
                ("comparison", models.BigIntegerField(blank=True, null=True)),
                ("lane", models.PositiveSmallIntegerField(default=0)),
                ("variant", models.JSONField(blank=True, null=True)),
                ("seq", models.PositiveIntegerField(default=0)),
                ("request_id", models.CharField(blank=True, max_length=64)),
                ("cut_off", models.BooleanField(default=False)),
                ("error", models.TextField(blank=True)),
                ("notice", models.TextField(blank=True)),
                ("first_text_ms", models.PositiveIntegerField(blank=True, null=True)),
                ("writing_ms", models.PositiveIntegerField(blank=True, null=True)),
                ("replay", models.TextField(blank=True)),
                ("manifest", models.JSONField(blank=True, null=True)),
                ("measured", models.JSONField(blank=True, null=True)),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="turns",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="children",
                        to="conversations.turn",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Summary",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                ("model", models.CharField(blank=True, max_length=400)),
                ("edited", models.BooleanField(default=False)),
                ("stale", models.BooleanField(default=False)),
                ("retired", models.BooleanField(default=False)),
                ("tokens_before", models.PositiveIntegerField(default=0)),
                ("tokens_after", models.PositiveIntegerField(default=0)),
                ("tokens_folded", models.PositiveBigIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="summaries",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "through",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="summaries",
                        to="conversations.turn",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "summaries",
            },
        ),
        migrations.AddField(
            model_name="message",
            name="turn",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="messages",
                to="conversations.turn",
            ),
        ),
        migrations.AddField(
            model_name="conversation",
            name="head",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="conversations.turn",
            ),
        ),
        migrations.CreateModel(
            name="Wording",
            fields=[
                ("digest", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("text", models.TextField()),
                (
                    "conversation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="conversations.conversation",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="expense",
            index=models.Index(fields=["owner", "created_at"], name="expenses_of_owner"),
        ),
        migrations.AddIndex(
            model_name="expense",
            index=models.Index(fields=["created_at"], name="expenses_by_time"),
        ),
        migrations.AddConstraint(
            model_name="file",
            constraint=models.UniqueConstraint(fields=("owner", "digest"), name="stored_once"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state"], name="jobs_by_state"),
        ),
        migrations.AddConstraint(
            model_name="chatmodel",
            constraint=models.UniqueConstraint(
                fields=("provider", "name"), name="one_model_per_name"
            ),
        ),
        migrations.AddIndex(
            model_name="shelf",
            index=models.Index(
                fields=["owner", "id", "passage_count", "word_count"], name="shelves_of_owner"
            ),
        ),
        migrations.AddIndex(
            model_name="passage",
            index=models.Index(
                condition=models.Q(("embedded", False)), fields=["slot"], name="to_be_embedded"
            ),
        ),
        migrations.AddConstraint(
            model_name="servertool",
            constraint=models.UniqueConstraint(fields=("server", "name"), name="one_tool_per_name"),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["conversation", "-id"], name="turns_newest_first"),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["parent", "conversation"], name="turns_by_parent"),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("status", "waiting")),
                fields=["conversation"],
                name="waiting_turns",
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "running")),
                fields=("conversation", "lane"),
                name="one_run_per_conversation",
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(
                condition=models.Q(("request_id", ""), _negated=True),
                fields=("conversation", "request_id"),
                name="one_turn_per_request",
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                fields=("turn", "position"), name="one_message_per_position"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["owner", "-updated_at"], name="conversations_by_activity"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["owner", "archived", "-starred", "-updated_at"],
                name="conversations_as_listed",
            ),
        ),
        migrations.AddConstraint(
            model_name="conversation",
            constraint=models.UniqueConstraint(
                condition=models.Q(("origin", ""), _negated=True),
                fields=("owner", "origin"),
                name="imported_once",
            ),
        ),
    ]
