"""The settings: `sections` defines them, and `loading` reads them from `documents`, `variables` and `desktop`."""
