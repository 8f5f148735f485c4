import sys

from kubette.cli import main

sys.exit(main())
