"""Small tools that every stage uses. They know nothing of quantification."""
