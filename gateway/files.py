"""Where the pages are, in an installed wheel or in a checkout."""

from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent
_INSTALLED = _ROOT / "sayso_files" / "web"

WEB = _INSTALLED if _INSTALLED.is_dir() else _ROOT / "web"
