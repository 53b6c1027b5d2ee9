"""Training the supernet, in torch."""
