"""Users' data files: reading them as they come, fitting them to a model, and writing results."""
