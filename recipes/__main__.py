"""`python -m recipes` is `keras-poe`."""

import sys

from recipes.cli import main

sys.exit(main())
