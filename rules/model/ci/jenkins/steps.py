"""Tells the statements of a Jenkinsfile that run nothing of the project's from calls of what is defined elsewhere."""

from collections.abc import Iterator, Sequence

from rules.model.ci.jenkins.groovy import Statement
from rules.model.world.flags import flag_set

_KEYWORDS = flag_set("""
    assert break case catch class continue def default else false finally for if import new null package print
    printf println return static switch throw true try void while
""")
_GLOBALS = flag_set("currentBuild docker env it params pullRequest scm")
# From Jenkins' Pipeline Steps Reference: the basic steps, and those of the common plugins for reports and messages.
_RUN_NO_COMMAND = flag_set("""
    archive archiveArtifacts checkout cleanWs cobertura copyArtifacts deleteDir echo emailext error failFast
    fileExists findFiles fingerprint git githubNotify httpRequest input isUnix junit mail milestone properties
    publishChecks publishHTML pwd readFile readJSON readProperties readYaml recordCoverage recordIssues
    setGitHubPullRequestStatus slackSend sleep stash step tool unstable unstash unzip updateGitlabCommitStatus
    writeFile writeJSON writeYaml xunit zip
""")


def names_defined(program: Sequence[Statement]) -> set[str]:
    """The file's own variables and parameters."""
    found = set()
    for statement in _all_of(program):
        texts = [token.text for token in statement.tokens]
        declares = texts[0] in ("def", "void", "for") and "=" not in texts
        end = next((index for index, text in enumerate(texts) if text in ("=", ">")), len(texts) if declares else 0)
        found.update(texts[:end])
    return found


def _all_of(statements: Sequence[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        yield from _all_of(statement.body)


def is_from_elsewhere(name: str, defined: set[str]) -> bool:
    """A library may be loaded without a word in the file, so any step that is not known may be one of its own."""
    first = name.partition(".")[0]
    return first[:1].islower() and not any(first in names for names in (_KEYWORDS, _GLOBALS, _RUN_NO_COMMAND, defined))
