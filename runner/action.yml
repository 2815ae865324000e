name: Gatekeeper ladder, on the runner
description: The merge gate without a container. It runs after your own set-up steps, and reaches your services on localhost.

inputs:
  token:
    description: The token for the status, the comment and the review requests. The project's code never sees it.
    default: ${{ github.token }}
  install:
    description: "`auto` installs the project with uv, `none` installs nothing, and anything else is a shell command."
    default: auto
  python-version:
    description: The Python that the project is installed for. By default, one that the project's own files allow.
    required: false
  python:
    description: The path of the interpreter that earlier steps installed the project into, for `install` set to `none`.
    required: false
  install-env:
    description: Names of variables that only the install gets, such as a private index's password.
    required: false
  system-packages:
    description: Debian packages to install before the project.
    required: false
  disposable:
    description: Services whose data experiments may destroy, as `HOST:PORT` or a socket's path, separated by commas. A GitHub-hosted runner's loopback and service containers need not be listed.
    required: false
  working-directory:
    description: The project's folder in a monorepo. Each project has its own comment and status.
    default: .
  judge-api-key:
    description: The key of the judge's API. The project's code never sees it.
    required: false
  fail-on-hold:
    description: "`false` leaves the job green on a hold, so that only the pending status blocks."
    default: "true"
  shard:
    description: "`I/N` runs one part of the test suite, and only saves the report."
    required: false
  publish:
    description: "`false` only saves the report, for another job to publish."
    default: "true"
  reports:
    description: Saved reports, or folders of them, one a line. They are published, and none of the change's code runs.
    required: false
  cache:
    description: A folder that the workflow keeps between runs. A push fills it with the packages and the base's results, and a pull request only reads it.
    required: false
  triage:
    description: "`true` settles only what needs none of the change's code, such as a review, and otherwise sets `needs-check`."
    default: "false"

outputs:
  verdict:
    description: "`pass`, `fail`, `error` or `hold`."
    value: ${{ steps.gate.outputs.verdict }}
  checked:
    description: "`false` if no rung ran, as for a pull request that is not an agent's."
    value: ${{ steps.gate.outputs.checked }}
  report:
    description: The path of the JSON report.
    value: ${{ steps.gate.outputs.report }}
  needs-check:
    description: "`true` if `triage` left the change for another job to check."
    value: ${{ steps.gate.outputs.needs-check }}

runs:
  using: composite
  steps:
    # A step of its own, so that the installers are given no secret.
    - id: install
      shell: bash
      env:
        GATEKEEPER_RUNS_THE_CHANGE: ${{ inputs.triage != 'true' && inputs.reports == '' }}
      run: |
        folder=$("$GITHUB_ACTION_PATH/install.sh")
        echo "folder=$folder" >> "$GITHUB_OUTPUT"
    # `exec` leaves no shell behind with the secrets in its environment. -I: no file in the checkout can be imported.
    - id: gate
      shell: bash
      env:
        GATEKEEPER_FOLDER: ${{ steps.install.outputs.folder }}
        GATEKEEPER_RUNS_THE_CHANGE: ${{ inputs.triage != 'true' && inputs.reports == '' }}
        GATEKEEPER_ACTION_REPOSITORY: ${{ github.action_repository }}
        GATEKEEPER_ACTION_REF: ${{ github.action_ref }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_PYTHON_VERSION: ${{ inputs.python-version }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_INSTALL_ENV: ${{ inputs.install-env }}
        INPUT_SYSTEM_PACKAGES: ${{ inputs.system-packages }}
        INPUT_DISPOSABLE: ${{ inputs.disposable }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_JUDGE_API_KEY: ${{ inputs.judge-api-key }}
        INPUT_FAIL_ON_HOLD: ${{ inputs.fail-on-hold }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_PUBLISH: ${{ inputs.publish }}
        INPUT_REPORTS: ${{ inputs.reports }}
        INPUT_CACHE: ${{ inputs.cache }}
        INPUT_TRIAGE: ${{ inputs.triage }}
      run: exec "$GATEKEEPER_FOLDER/venv/bin/python" -I -X utf8 -m gatekeeper.cli.on_runner
    - if: always() && steps.install.outputs.folder
      shell: bash
      env:
        GATEKEEPER_FOLDER: ${{ steps.install.outputs.folder }}
      run: rm -rf "$GATEKEEPER_FOLDER"
