"""The back-end contract, and one folder for each back end."""
