"""`skipjack explain`: prints a rule's page."""

import argparse
import sys

from rich.markdown import Markdown

from bot.formats.rule_pages import rule_page
from bot.formats.terminal import console_for
from rules.api import known_rule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rule", metavar="RULE", help="an id from 'skipjack rules'")


def run(arguments: argparse.Namespace) -> int:
    page = rule_page(known_rule(arguments.rule))
    if sys.stdout.isatty():
        console_for(sys.stdout).print(Markdown(page))
    else:
        print(page, end="")
    return 0
