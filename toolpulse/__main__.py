"""Entry point of the `toolpulse` command."""


def main() -> None:
    from toolpulse.cli.app import run

    run()


if __name__ == "__main__":
    main()
