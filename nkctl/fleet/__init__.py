"""The same command on many hosts, and their answers as one report."""
