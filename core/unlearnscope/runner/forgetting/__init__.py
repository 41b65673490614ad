"""Carry out a request to forget people: unlearn, attack the result, and deliver it only if it holds."""
