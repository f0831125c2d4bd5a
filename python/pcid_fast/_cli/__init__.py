"""The `pcid` command."""
