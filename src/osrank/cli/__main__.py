"""`python -m osrank.cli`."""

import sys

from osrank.cli.main import main

sys.exit(main())
