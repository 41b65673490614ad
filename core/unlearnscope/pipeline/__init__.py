"""Order the stages of a study. torch is imported only inside a stage that must be computed."""
