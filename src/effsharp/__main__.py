"""`python -m effsharp`, for hosts where the command is not on the PATH."""

from effsharp.cli import main

main()
