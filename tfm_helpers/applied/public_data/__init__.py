"""The public data sets and BERT, downloaded on first use, and two generated tasks."""
