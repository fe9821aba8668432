"""The `beamsight` command."""

from beamsight.support.threads import keep_small_work_on_one_thread, sleep_while_waiting


def main() -> None:
    keep_small_work_on_one_thread()
    sleep_while_waiting()
    from beamsight.cli.main import run  # Only now, since it loads NumPy.

    run()


if __name__ == "__main__":
    main()
