# A pull request from a fork gets a read-only token, so its verdict is published from here.
name: Gatekeeper for forks

# This job runs none of the pull request's code, and treats the saved report as untrusted data.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: ["Gatekeeper"]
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
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: gatekeeper-report*
          path: ${{ runner.temp }}/reports
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: ./runner
        with:
          reports: ${{ runner.temp }}/reports
          fail-on-hold: false
