"""`python -m effsharp`, for hosts where the command is not on the PATH."""

from effsharp.errors import needing

with needing("The command", "install effsharp in place of effsharp-library"):
    from effsharp.cli import main

main()
