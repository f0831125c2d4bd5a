"""`python -m pcid_fast ARGS` is `pcid ARGS`."""

if __name__ == "__main__":
    import sys

    from pcid_fast._cli.main import main

    sys.exit(main())
