"""Where each source shows each feature.

There is one module for each architecture, named after it, with `find(snapshot, feature)`.
"""
