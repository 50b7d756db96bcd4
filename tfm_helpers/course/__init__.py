"""What belongs to the course and not to the Transformer: exercises and the command."""
