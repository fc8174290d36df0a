"""`skipjack doctor`: checks the App's set-up."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It reads the same SKIPJACK_* variables as `skipjack serve`, and exits with 1 if a check fails."


def run(arguments: argparse.Namespace) -> int:
    import asyncio

    from bot.doctor.examination import examine
    from bot.settings import load_settings

    return 1 if asyncio.run(examine(load_settings())) else 0
