"""The deep check: whether raw test rows are a mixture of the labelled classes, and which features moved."""
