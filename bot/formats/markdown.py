"""A report as one Markdown page, in the words of the App's comments."""

from bot.formats.touched_tests import touched_tests_table
from bot.review.markdown import Links, paragraphs
from bot.review.notices import config_problems, gaps, notices
from bot.review.wording import in_body
from rules.core.prose import counted
from rules.engine.report import Report


def as_markdown(report: Report) -> str:
    links = Links(repository_url="", commit="")
    total = counted(len(report.findings), "finding") if report.findings else "No findings"
    return paragraphs(
        *(f"{in_body(finding, finding.fingerprint, links)}\n\n---" for finding in report.findings),
        touched_tests_table(report),
        config_problems(report, most=20),
        *notices(report, links),
        f"**Bottom line:** {total}." + ("" if report.complete else f" The review is incomplete: {gaps(report)}."),
    )
