"""What every generated repository has: a subject, and a lane in GitHub Actions or SLURM."""

from collections.abc import Sequence

from tests.oracle.blind.draft import Draft, fill

WORKFLOW = ".github/workflows/gpu.yml"
SBATCH = "ci/nightly.sbatch"
BUILD = "cmake -S . -B build && cmake --build build -j"
INSTALL = "pip install -r requirements.txt"

_SUBJECTS = {
    "collectives": "allreduce allgather broadcast reduce_scatter alltoall gather scatter sendrecv reduce barrier",
    "attention": "causal sliding paged varlen alibi gqa mqa decode prefill cross",
    "gemm": "square tall wide batched strided splitk grouped sparse fused skinny",
    "rma": "put get put_nbi get_nbi amo_add amo_swap fence quiet signal wait_until",
    "norms": "layernorm rmsnorm groupnorm batchnorm softmax logsoftmax instancenorm l2norm gated residual",
}


def subject(draft: Draft) -> tuple[str, list[str]]:
    """What is tested, and the names of ten cases."""
    topic = draft.pick(list(_SUBJECTS))
    draft.add("README.md", f"# {topic}\n\nGPU kernels for {topic}, with their tests and benchmarks.", scenery=True)
    draft.add("requirements.txt", "pytest\npyyaml\ntorch\ntriton", scenery=True)
    draft.add("pyproject.toml", '[tool.pytest.ini_options]\ntestpaths = ["tests"]\npythonpath = ["."]', scenery=True)
    draft.add(".gitignore", "build/\nlogs/\n__pycache__/", scenery=True)
    return topic, draft.random.sample(_SUBJECTS[topic].split(), 10)


def workflow(draft: Draft, steps: Sequence[str], minutes: int = 60, comment: str = "") -> str:
    env = "".join(f'\n  {name}: "{value}"' for name, value in draft.job_env.items())
    text = """
        name: GPU
        on:
          pull_request:
          push:
            branches: [main]
        jobs:
          test:
            runs-on: [self-hosted, gpu]
            §comment
            timeout-minutes: §minutes
            §env
            steps:
              - uses: actions/checkout@v4
              §steps
    """
    listed = "\n".join(f"- run: {step}" for step in steps)
    draft.add(WORKFLOW, fill(text, comment=comment, minutes=minutes, env=env and "env:" + env, steps=listed))
    return WORKFLOW


def sbatch(draft: Draft, steps: Sequence[str], minutes: int = 60, comment: str = "") -> str:
    text = """
        #!/bin/bash
        #SBATCH --job-name=nightly
        #SBATCH --nodes=1
        #SBATCH --gpus-per-node=8
        §comment
        #SBATCH --time=§time
        set -euo pipefail

        §env
        §steps
    """
    env = "\n".join(f'export {name}="{value}"' for name, value in draft.job_env.items())
    time = f"{minutes // 60:02}:{minutes % 60:02}:00"
    commands = "\n".join(steps).replace(" && ", "\n")
    draft.add(SBATCH, fill(text, comment=comment, time=time, env=env, steps=commands))
    submit = f"""
        name: Nightly
        on:
          schedule:
            - cron: "0 2 * * *"
        jobs:
          submit:
            runs-on: [self-hosted, slurm]
            steps:
              - uses: actions/checkout@v4
              - run: sbatch --wait {SBATCH}
    """
    draft.add(".github/workflows/nightly.yml", fill(submit), scenery=True)
    return SBATCH


def script(draft: Draft, path: str, *parts: str, options: str = "-euo pipefail") -> str:
    """Writes a bash script, and returns the command that runs it."""
    draft.add(path, "\n\n".join([f"#!/usr/bin/env bash\nset {options}", *filter(None, parts)]))
    return f"bash {path}"
