"""What the command line would print for a question that was put in a comment."""

from io import StringIO

from bot.formats.rule_pages import outside_the_manual, rule_page
from bot.formats.timeline import print_budgets
from bot.formats.why import print_account
from bot.review.analysis import Inquiry
from bot.review.commands import Verb
from rules import api


def answer(inquiry: Inquiry) -> str:
    verb, subject = inquiry.question
    if verb is Verb.EXPLAIN:
        return outside_the_manual(rule_page(api.known_rule(subject)))
    printed = StringIO()
    with api.Repository(inquiry.folder) as repo:
        options, _ = api.load_options(repo, inquiry.config_commit)
        if verb is Verb.WHY:
            print_account(api.why(repo, inquiry.head, options, subject), printed)
        else:
            found = api.budget(repo, inquiry.head, options, [subject] if subject else [])
            print_budgets(found.lanes, found.unread, printed, everything=bool(subject))
    return printed.getvalue()
