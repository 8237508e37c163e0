"""What serves development only: nothing in this folder is installed.

Importing this lets `import apunn` find the package that make has laid out in $BUILD, or in build.
"""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")

sys.path.insert(0, str(BUILD / "python"))
