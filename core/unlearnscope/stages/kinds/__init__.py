"""The stages. Every file here is imported, so a new one takes part in every run with no other change."""
