"""Figures, HTML reports and spreadsheets. This package does not import torch."""
