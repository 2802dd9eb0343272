"""Measures of a model's quality, gathered over batches."""

from sampan.metric.metrics import Accuracy, Metric, accuracy

__all__ = ["Accuracy", "Metric", "accuracy"]
