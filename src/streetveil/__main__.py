"""`python -m streetveil`."""

from streetveil.cli.main import main

if __name__ == "__main__":
    main()
