"""What `page.py` puts together into one file."""
