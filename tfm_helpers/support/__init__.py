"""Plumbing with no lesson in it, which the other parts share. It imports none of them."""
