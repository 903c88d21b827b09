"""One module for each kind of work. Its `measure` yields the findings."""
