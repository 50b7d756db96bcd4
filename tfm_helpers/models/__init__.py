"""Whole models, assembled from the layers. Token id 0 is padding in all of them."""
