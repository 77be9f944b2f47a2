"""What users hand in, checked and put in one form."""
