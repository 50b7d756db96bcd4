"""From text to batches of token ids, and where the texts come from."""
