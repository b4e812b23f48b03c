"""Training of the embedding network."""
