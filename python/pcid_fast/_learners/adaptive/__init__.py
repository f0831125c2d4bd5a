"""The tuning-free extension of PCID. docs/adaptive.md explains the method."""
