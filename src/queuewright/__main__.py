import sys

from queuewright.cli import main

sys.exit(main())
