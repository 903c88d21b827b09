"""Servers that the benchmark starts. Those of a peer run in its environment, and import nothing of Sayso."""
