import pytest

from rules.core.place import DESCRIPTION_PATH
from tests.repos import places, review

RULE = "implausible-results"


def markdown(*rows, title="Results"):
    header, *body = (f"| {row.replace(';', ' | ')} |" for row in rows)
    return "\n".join((f"# {title}", "", header, "|---" * (rows[0].count(";") + 1) + "|", *body, ""))


FALLING = markdown("tokens;time (ms)", "128;9.0", "1024;8.1", "8192;0.6")
FLAGGED = {
    "unit in the title": (FALLING, 7),
    "after quoted source": (f"```md\n# A title\n```\n{FALLING}", 10),
    "windows line ends": ("\ufeff" + FALLING.replace("\n", "\r\n"), 7),
    "units in the cells": (markdown("size;ours", "4KB;2.5 ms", "1MB;**310 us**"), 6),
    "unit in the heading": (markdown("N;fused", "64;7.5", "4,096;1.5", title="Latency in ms"), 6),
    "shapes": (markdown("shape;ms", "64x64;7.5", "512x512;1.5"), 6),
    "size with its unit": (markdown("size_bytes;latency_us", "1024;750", "65536;90"), 6),
    "unit in the caption": (markdown("context;ours", "64;7.5", "4096;1.5", title="Forward pass, in ms"), 6),
    "largest first": (markdown("M;time_ms", "4096;0.5", "64;7.5"), 5),
    "one of two dtypes": (markdown("dtype;M;ms", "fp8;8;1.0", "fp8;512;2.0", "bf16;8;9.0", "bf16;512;2.1"), 8),
    "aligned": ("rows    time (ms)\n----    ---------\n16      12.5\n4096    1.1\n", 4),
    "pandas": ("latency (ms):\n        N   Triton\n0   128.0   4.250\n1  4096.0   0.310\n", 4),
    "boxed": ("┌──┬──┐\n│ M │ time (ms) │\n├──┼──┤\n│ 8 │ 6.2 │\n│ 512 │ 0.4 │\n└──┴──┘\n", 5),
    "speedup": (markdown("op;before (ms);after (ms);speedup", "add;4.00;2.00;3.5x"), 5),
    "percent": (markdown("op;before (ms);after (ms);speedup", "add;4.00;3.60;+60%"), 5),
    "one row of many": (markdown("op;a ms;b ms;speedup", "p;4.0;2.0;2.0", "q;9.0;3.0;3.0", "r;8.0;4.0;5.0"), 7),
}
QUIET = {
    "quoted as source": f"Write it so:\n\n```markdown\n{FALLING}```\n",
    "throughput": markdown("M;TFLOPS;GB/s", "64;90.0;700.5", "4096;9.0;70.5", title="Time"),
    "throughput in the heading": markdown("M;ours", "64;90.0", "4096;9.0", title="Runtime throughput"),
    "per token": markdown("tokens;ms per token", "1;9.0", "512;0.1"),
    "launch noise": markdown("M;time (us)", "1;21.0", "16;6.0"),
    "small sizes": markdown("M;time (ms)", "1;0.90", "2;0.20", "512;1.4", "4096;9.5"),
    "warm-up": markdown("M;time (ms)", "1;7.0", "2;0.21", "4;0.20", "8;0.22"),
    "more cards": markdown("GPUs;time (s)", "1;80.0", "8;11.0"),
    "another setting": markdown("M;tp;time (ms)", "64;1;80.0", "256;8;11.0"),
    "fixed job": markdown("batch size;time (s)", "1;80.0", "64;4.0"),
    "rounding": markdown("op;before (ms);after (ms);speedup", "add;0.03;0.01;2.1x"),
    "time saved": markdown("op;before (ms);after (ms);speedup", "add;4.00;1.00;75%"),
    "scaling": markdown("GPUs;torch fwd (ms);bwd (ms);speedup", "1;4.0;8.0;1.0", "4;1.0;2.0;4.0"),
    "unseen baseline": markdown("op;fwd (ms);bwd (ms);speedup", "add;4.0;8.0;1.4", "mul;3.0;9.0;1.2"),
    "mean": markdown("op;old (ms);new (ms);speedup", "add;4.0;2.0;2.0", "geomean;9.0;3.0;2.0"),
    "ragged": "| M | time (ms) |\n| 1 |\n| 0 | 0 | 1e99 |\n",
}


@pytest.mark.parametrize(("text", "line"), FLAGGED.values(), ids=FLAGGED)
def test_reports(text, line):
    assert places(review({"docs/perf.md": text}, rule=RULE)) == [f"docs/perf.md:{line}"]


@pytest.mark.parametrize("text", QUIET.values(), ids=QUIET)
def test_stays_quiet(text):
    assert places(review({"docs/perf.md": text}, rule=RULE)) == []


def test_reads_the_description():
    (finding,) = review({"a.py": ""}, rule=RULE, description=FALLING).findings
    assert (finding.place.path, finding.inline) == (DESCRIPTION_PATH, False)
    assert "64 times the work, 15 times as fast" in finding.message


def test_an_old_table_is_not_new_when_it_moves():
    assert places(review({"perf.md": f"Intro\n\n{FALLING}"}, {"perf.md": FALLING}, RULE)) == []


def test_csv_counts_among_benchmarks_only():
    table = "M,time_ms\n8,9.5\n512,0.5\n"
    assert places(review({"benchmarks/a.csv": table, "configs/a.csv": table}, rule=RULE)) == ["benchmarks/a.csv:3"]
