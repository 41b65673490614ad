"""Spread a study's stages over a Ray cluster. Only `connection` imports Ray, when it is asked to connect."""
