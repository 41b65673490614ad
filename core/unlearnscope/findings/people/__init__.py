"""Who is exposed."""
