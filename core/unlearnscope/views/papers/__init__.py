"""The tables and figures of the two papers, from any studies side by side."""
