"""What the later chapters build on the core, one topic to a file."""
