"""`python -m bayesquant` is the `bayesquant` command."""

from bayesquant.cli import main

if __name__ == "__main__":
    main()
