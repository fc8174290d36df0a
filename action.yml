name: Skipjack
description: Reviews pull requests to GPU test suites for green that was not earned.
branding:
  icon: check-circle
  color: blue

inputs:
  token:
    description: The workflow's GITHUB_TOKEN. Where it cannot write, findings go to annotations and the job summary.
    default: ${{ github.token }}
  pull-request:
    description: The pull request's number, for an event that names none.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    # The workspace may hold the pull request's files. Both steps run elsewhere and with -I, so that none is imported.
    - name: Install Skipjack
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv --clear skipjack-venv
        skipjack-venv/bin/python -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    - name: Review
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ inputs.pull-request }}
        PYTHONPATH: ""
      run: skipjack-venv/bin/python -I skipjack-venv/bin/skipjack action ${PULL_REQUEST:+--pull "$PULL_REQUEST"}
