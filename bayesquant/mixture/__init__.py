"""From class densities to draws of prevalence: likelihoods, their PyMC models and their samplers."""
