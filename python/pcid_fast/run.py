"""`python -m pcid_fast.run ARGS` is `pcid run ARGS`."""

if __name__ == "__main__":
    import sys

    from pcid_fast._cli.main import main

    sys.exit(main(["run", *sys.argv[1:]]))
