"""Order a study's stages and run them, here or on Ray, as a job that can be watched and resumed."""
