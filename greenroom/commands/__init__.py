"""One module for each word that may follow `python -m launch`."""
