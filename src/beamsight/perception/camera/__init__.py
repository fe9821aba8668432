"""From a fixed camera's picture to boxes round its road users. `training.camera` fits this."""
