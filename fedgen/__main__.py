import sys

from fedgen.cli import main

sys.exit(main())
