"""From rows to class densities, known up to a factor a row."""
