"""One file for each kind of stage, named as the store names it. Every file here is imported."""
