"""The one mapping between a Gymnasium task's spaces and named features."""
