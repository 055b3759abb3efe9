"""`python -m nkctl`."""

from nkctl.cli import main

if __name__ == "__main__":
    main()
