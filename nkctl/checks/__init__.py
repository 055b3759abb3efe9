"""Verdicts on measured runs: rules, baselines, health and comparison."""
