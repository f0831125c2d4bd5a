"""A Gaussian mixture that grows by splits and shrinks by merges. Start at `search`.

Its components are called states here, since with a full view that is what they are.
"""
