"""A study as slides: a headline that states a finding, and one picture."""
