"""From the body of a Metal kernel to each target's source. Nothing here runs a compiler."""
