"""Language models: the only importer of transformers and peft.

Nothing is imported here, so that `source` can name a model's content without loading torch.
"""
