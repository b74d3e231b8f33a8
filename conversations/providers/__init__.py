"""Everything that talks to model providers.

- Which models there are: `catalog` lists them, each as a `spec` with an `endpoint`. `presets`
  has each kind's defaults. `headers` and `openrouter_key` check what an administrator typed.
- What they can do: `abilities` stores what `discovery` asks and `published` reads, as the values in
  `known`. `bundled` has what the libraries know, and `limits` works out the budget.
- What they are sent: `clients` builds pydantic-ai's models, with `gateways`, `alternating` and
  `builtin`. `model_settings`, `thinking` and `caching` set a request's options. `oneshot` and
  `embeddings` make the requests that need no agent. `encoder` is the built-in embedding model.
- What comes back: `transport` and `sse` carry a stream, `stream_repair` and `thinking_tags` repair
  it, `endings` checks how it ended, and `usage` counts its tokens and cost.
  `response_details` names the keys under which a repair records what it found.
- How much: `bounds` limits what one request may bring back, and `quota` what one user may ask for.
- What went wrong: `failures` gives the cause and advice, using `error_patterns` and `error_text`.
  `retries` decides whether to try again.
"""
