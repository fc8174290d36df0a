"""Which programs can exit 0 after a skip, a mismatch or an empty run."""

import pytest

from rules.core.options import Options
from rules.facts.false_passes import script_program
from rules.model.native.programs import native_false_passes
from tests.repos import project_of

SUPPORT = """
    #define SKIP_TEXT "SKIP: no device"
    #define SKIP_UNLESS(ok, why) do { if (!(ok)) { printf("SKIP: %s\\n", why); return 0; } } while (0)
    #define CUDA_CHECK(call) do { if ((call) != 0) { puts("FAILED"); exit(1); } } while (0)
    enum Status { kPass, kFail, kSkip = 77 };
    constexpr int kWaived = 0;
    inline void give_up(const char *why, int status) { std::cerr << "Skipping: " << why << "\\n"; std::exit(status); }
    inline bool has_peers() { if (count() < 2) { puts("[SKIPPED] one GPU"); return false; } return true; }
    inline int done(bool ran) { if (ran) return 0; puts("Skipped"); return kSkip; }
"""

NATIVE = {
    'if (!ok()) { puts("SKIP: old GPU"); return 0; } return run();': "skip",
    'if (!ok()) { printf(SKIP_TEXT "\\n"); exit(EXIT_SUCCESS); } return run();': "skip",
    'SKIP_UNLESS(n > 1, "two GPUs"); return run();': "skip",
    'if (n < 2) give_up("one GPU", kWaived); return run();': "skip",
    "if (!has_peers()) return kPass; return run();": "skip",
    'if (n < 2) { if (rank == 0) puts("SKIP"); MPI_Finalize(); return 0; } return run();': "skip",
    'int rc = 0; if (!ok()) { puts("skipping"); goto out; } rc = run(); out: cleanup(); return rc;': "skip",
    '\n#if HAVE_FP8\n if (run()) return 1;\n#else\n puts("Test is skipped");\n#endif\n return 0;': "skip",
    'if (n < 2) { puts("This test requires at least 2 GPUs"); return 0; } return run();': "skip",
    'if (cases.empty()) { puts("no test cases"); return 0; } return run();': "no-case",
    'k<<<1, 2>>>(p); for (int i = 0; i < n; i++) if (a[i] != b[i]) printf("mismatch at %d", i);'
    " CUDA_CHECK(cudaFree(p)); return 0;": "mismatch",
    'int bad = run(); printf("wrong values: %d\\n", bad); return 0;': "mismatch",
    'bool ok = run(); puts(ok ? "PASS" : "FAIL");': "mismatch",
    'if (!ok()) { puts("SKIP"); return kSkip; } return run();': None,
    'if (n < 2) give_up("one GPU", 77); return run();': None,
    "return done(supported());": None,
    'if (!ok()) { puts("SKIP"); return getenv("STRICT") ? 1 : 0; } return run();': None,
    'for (int s : sizes) { if (s > most) { puts("skipping size"); continue; } run(s); } return 0;': None,
    'if (!half) puts("skipping half"); else run_half(); run_float(); return 0;': None,
    'test_float(); if (half) test_half(); else puts("skipping half"); return 0;': None,
    'if (argc < 2) { puts("no device given, skipping"); return 0; } return run();': None,
    'int bad = 0; for (auto c : all) { if (!fits(c)) { puts("SKIP"); continue; } bad += run(c); } return bad;': "skip",
    'int n = 0; for (auto c : all) { if (!fits(c)) { puts("SKIP"); continue; } n++; } return n ? 0 : 77;': None,
    'if (help) { puts("usage: x [--skip N]"); return 0; } return run();': None,
    'printf("%d passed, %d skipped", passed, skipped); return 0;': None,
    'int bad = 0; for (;;) { if (differs()) { puts("mismatch"); bad++; } } return bad;': None,
    'int bad = 0; compare(&bad); if (bad) puts("FAILED"); if (bad) return 1; return 0;': None,
    'int bad = run(); if (bad) return 1; printf("wrong values: %d", bad); return 0;': None,
    'if (differs()) puts("mismatch"); assert(!differs()); return 0;': None,
    '/* puts("SKIP"); return 0; */\n#if 0\n puts("SKIP"); return 0;\n#endif\n return run();': None,
}


@pytest.fixture(scope="module")
def native():
    files = {f"p{n}.cu": f'#include "support.h"\nint main() {{ {body} }}\n' for n, body in enumerate(NATIVE)}
    with project_of({**files, "support.h": SUPPORT}) as project:
        yield project


@pytest.mark.parametrize(("number", "body"), list(enumerate(NATIVE)))
def test_native_program(native, number, body):
    found = native_false_passes(native, (f"p{number}.cu",))
    assert [one.notice.topic for one in found] == ([NATIVE[body]] if NATIVE[body] else [])


SCRIPTS = {
    ".py": {
        'import sys\nif few():\n    print("SKIP: one GPU")\n    sys.exit(0)\nrun()': "skip",
        'import sys\ndef main():\n    if few():\n        print("SKIP")\n        return\n    return run()\n'
        'if __name__ == "__main__":\n    sys.exit(main())': "skip",
        'for n in sizes:\n    if not close(n):\n        print(f"FAILED at {n}")': "mismatch",
        'import sys\nSKIP = 77\nif few():\n    print("SKIP")\n    sys.exit(SKIP)\nrun()': None,
        'import sys\nbad = []\nif differs():\n    print("FAILED")\n    bad.append(1)\nsys.exit(1 if bad else 0)': None,
        'import sys\nbad = 0\ndef f():\n    global bad\n    if x:\n        print("FAILED")\n        bad = 1\n'
        "f()\nsys.exit(bad)": None,
        'if differs():\n    print("mismatch")\n    raise RuntimeError': None,
    },
    ".sh": {
        'if ! probe; then\n  echo "SKIP: no GPU"\n  exit 0\nfi\n./run': "skip",
        'skip() { echo "SKIP: $1"; exit; }\nprobe || skip "no GPU"\n./run': "skip",
        'diff a b || echo "FAILED"': "mismatch",
        'probe || { echo "SKIP"; exit 77; }\n./run': None,
        'rc=0\ndiff a b || { echo "FAILED"; rc=1; }\nexit $rc': None,
    },
}


@pytest.mark.parametrize(("suffix", "text"), [(suffix, text) for suffix in SCRIPTS for text in SCRIPTS[suffix]])
def test_script(suffix, text):
    with project_of({f"worker{suffix}": f"{text}\n"}) as project:
        found = script_program(project, f"worker{suffix}").false_passes
    assert [one.notice.topic for one in found] == list(filter(None, [SCRIPTS[suffix][text]]))


def test_a_project_adds_its_own_skip_patterns():
    files = {"p.c": 'int main() { if (!ok()) { puts("## NOTRUN"); return 0; } return run(); }'}
    for patterns, markers in (((), []), (("NOTRUN",), ["NOTRUN"])):
        with project_of(files, Options(skip_patterns=patterns)) as project:
            assert [one.notice.marker for one in native_false_passes(project, ("p.c",))] == markers


@pytest.mark.parametrize(
    "text",
    [
        "int main() { return " + "(" * 5000 + "1" + ")" * 5000 + "; }",
        "#define A A; A; A\nint main() { A; }",
        "int f() { return f() + main(); } int main() { return f(); }",
        "int main() " + "{" * 5000,
        'int main() { if (x) { puts("unclosed',
        "int main() { if",
    ],
    ids=range(6),
)
def test_hostile_source_ends_without_a_verdict(text):
    with project_of({"p.c": text}) as project:
        assert not native_false_passes(project, ("p.c",))
