"""What the user asks for: the settings, the study file, the presets and the checkpoints."""
