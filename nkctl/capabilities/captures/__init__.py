"""Readers of other machines' captures, from text to snapshots. `recognise` picks among them."""
