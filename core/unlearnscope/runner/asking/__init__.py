"""Ask a study's models live.

`requests` says what can be asked, `models` holds the weights, and `engine` computes. The API calls those
itself. The dashboard has `process` start a `worker` that does, and talks to it through two pipes.
"""
