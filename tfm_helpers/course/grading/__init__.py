"""Assignments in nbgrader's format, and the marking of what students return."""
