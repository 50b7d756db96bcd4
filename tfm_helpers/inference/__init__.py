"""Using a trained model: decoding, and making it smaller or faster."""
