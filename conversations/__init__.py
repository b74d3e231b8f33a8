import os

# pydantic-ai would otherwise print a banner and ask its makers' server for new versions.
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
