"""Draws of prevalence, and all that is read from them."""
