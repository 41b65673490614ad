"""Where the knowledge sits, by activation patching.

`restoring` runs the models, one at a time, and gives arrays. `depth` and `parts` turn those into figures, and
import no torch.
"""
