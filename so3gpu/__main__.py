"""``python -m so3gpu`` is the ``so3gpu`` command."""

from so3gpu.cli import main

if __name__ == "__main__":
    main()
