"""Examine a model, a data set or a training run, and say what is wrong with it (chapter 09)."""

from .data import diagnose_data
from .history import diagnose_history
from .model import diagnose
from .report import Finding, Report

__all__ = ["Finding", "Report", "diagnose", "diagnose_data", "diagnose_history"]
