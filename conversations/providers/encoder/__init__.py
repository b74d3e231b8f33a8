"""The built-in embedding model, which runs on this computer without PyTorch.

Two child processes do the work, and neither imports Django. `convert` downloads the model and
converts it, once. `worker` embeds texts with the result. Both run it through `model`, and `files`
says where it is kept. In the server, `installer` runs the first process and `client` the second,
through `processes`. `upkeep` calls both, and stores how they fared.
"""
