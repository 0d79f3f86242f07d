"""`python -m wheelgate`"""

from wheelgate.gateway.cli import main

main()
