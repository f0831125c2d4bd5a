"""Trials, sweeps and Figure 1."""
