"""The Ask page: live answers, and what happens inside the models as they give them."""
