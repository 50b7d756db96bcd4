"""The parts of a Transformer. Tensors are batch first, and True in a mask means may attend."""
