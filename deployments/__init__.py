"""Where flows run: the Prefect server and what is registered on it."""
