"""The course and the manual as a static site. docs/site.md describes it."""
