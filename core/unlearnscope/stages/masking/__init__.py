"""A study as it may leave its home: without local paths, and without what its user's files say of people.

Exports draw on `shareable(results)` alone, so a view cannot disclose what it was never given.
"""
