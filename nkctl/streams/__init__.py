"""Execution streams: guarantees to check, transfers to measure, and plans to run."""
