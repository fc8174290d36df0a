"""Pull requests whose right review is known, for the server's tests and benchmarks."""

from collections import Counter

START = {"README.md": "A test suite.\n"}


def flawed_test(number):
    """A file that earns exactly one inline finding, of a kind that is not folded with those of other files."""
    source = (
        "import torch\n\n"
        "TIMEOUT_SECONDS = 1800  # 10 min\n\n\n"
        f"def test_copy_of_{number}():\n"
        f"    assert torch.ones({number}).to('cuda:1').sum() == {number}\n"
    )
    return {f"tests/test_copy_{number}.py": source}


def faults_in(pull):
    """How the review of a pull request that only adds `flawed_test`s falls short. Empty where it is right."""
    flawed = set(pull.repo.store.changed_files(pull.merge_base, pull.head))
    comments = Counter(comment.path for comment in pull.comments)
    faults = [f"{comments[path]} comments on {path}" for path in sorted(flawed | set(comments)) if comments[path] != 1]
    if len(pull.check_runs) != 1 or pull.check_run.status != "completed":
        faults.append(f"check runs at the last head: {[run.status for run in pull.check_runs]}")
    if len(pull.reviews) != len({review.commit_id for review in pull.reviews}):
        faults.append("two reviews of one commit")
    return [f"{pull.repo.full_name}#{pull.number}: {fault}" for fault in faults]


def faults_in_all(hub):
    with hub.lock:
        return [fault for repo in hub.repos.values() for pull in repo.pulls.values() for fault in faults_in(pull)]
