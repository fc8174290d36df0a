import time

from bot.github.errors import NotFoundError, RateLimitedError, UnavailableError
from bot.jobs.backoff import Refusals, setback_for


def test_an_outage_is_waited_out_for_days_with_growing_pauses():
    attempts = setback_for(UnavailableError("502"), 1).max_attempts
    waits = [setback_for(UnavailableError("502"), attempt).retry_in for attempt in range(1, attempts)]
    assert waits[:10] == sorted(waits[:10])
    assert (waits[0] <= 1, max(waits) <= 600, sum(waits) > 2 * 86400) == (True, True, True)


def test_other_failures_are_given_up_on_soon():
    errors = (NotFoundError("404"), KeyError("a bug"), TimeoutError("the job took over 900 s"))
    assert [setback_for(error, 1).max_attempts for error in errors] == [5, 5, 5]


def test_the_hourly_limit_is_obeyed_as_stated_and_never_given_up_on():
    setback = setback_for(RateLimitedError("403", 403, retry_after=1800, secondary=False), 1, refusals_in_a_row=3)
    assert (setback.retry_in, setback.max_attempts) == (1800, None)


def test_the_wait_for_the_secondary_limit_grows():
    error = RateLimitedError("429", 429, retry_after=60, secondary=True)
    assert [setback_for(error, 1, refusals).retry_in for refusals in (1, 2, 3, 99)] == [60, 120, 240, 3660]


def test_jobs_that_meet_the_same_limit_make_the_wait_grow_once():
    refusals, together = Refusals(), time.monotonic() - 1
    assert [refusals.note(1, together) for _ in range(6)] == [1] * 6
    assert [refusals.note(installation, time.monotonic()) for installation in (1, 2)] == [2, 1]
    refusals.clear(1)
    assert refusals.note(1, time.monotonic()) == 1


def test_a_stored_error_holds_no_token():
    assert setback_for(RuntimeError(f"refused ghs_{'x' * 36}"), 1).error == "RuntimeError: refused [secret]"
