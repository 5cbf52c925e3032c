"""One matrix of samples per genome."""
