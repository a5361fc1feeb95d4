"""Source in, exercises out."""
