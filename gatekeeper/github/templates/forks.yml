# A pull request from a fork gets a read-only token, so its verdict is published from here.
name: Gatekeeper%TITLE% for forks

# This job runs none of the pull request's code, and treats the saved report as untrusted data.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: ["Gatekeeper%TITLE%"]
    types: [completed]

permissions: {}

jobs:
  publish:
    if: >-
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion) &&
      (github.event.workflow_run.head_repository.full_name != github.repository ||
      github.event.workflow_run.event == 'pull_request_review')
    runs-on: ubuntu-latest
    permissions:
      actions: read # the saved report
      contents: read
      issues: read # the linked issue
      pull-requests: write # the comment and the review requests
      statuses: write # the verdict
    steps:
      - uses: %CHECKOUT%
        with:
          persist-credentials: false
      - uses: %DOWNLOAD%
        with:
          pattern: gatekeeper-report*
          path: ${{ runner.temp }}/reports
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: %LIGHT_ACTION%
        with:
          %INPUTS%
          %JUDGE_KEY%
          reports: ${{ runner.temp }}/reports
          fail-on-hold: false
