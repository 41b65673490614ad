"""Read facts from files and from tables in memory."""
