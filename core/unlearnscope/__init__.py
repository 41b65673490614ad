"""Did the language model really forget? `unlearnscope.api` is the way in."""
