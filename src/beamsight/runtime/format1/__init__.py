"""What runs a `fusion` network of MODEL format 1. Only `runtime.model` imports this.

Such a network's weights were trained on exactly these features, so none of them may change.
"""
