name: Gatekeeper%TITLE%

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review, edited]
  pull_request_review:
  merge_group:
  push:
    branches: [%BRANCH%]

permissions: {}

jobs:
  gate:
    # An edit matters if it changes the base branch or the description, which can name a required verifier.
    if: >-
      github.event_name != 'push' && github.event.pull_request.state != 'closed' &&
      (github.event_name != 'pull_request' || github.event.action != 'edited' ||
      github.event.changes.base || github.event.changes.body)
    runs-on: ubuntu-latest
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.sha }}
      cancel-in-progress: ${{ github.event.action == 'synchronize' }}
    permissions:
      actions: read # whose caches there are
      contents: read
      issues: read # the linked issue
      pull-requests: write # the comment and the review requests
      statuses: write # the verdict
    steps:
      - uses: %CHECKOUT%
        with:
          persist-credentials: false
%RESTORING%
      - id: gate
        uses: %ACTION%
        with:
          %INPUTS%
          cache: ${{ runner.temp }}/gatekeeper-cache
          fail-on-hold: false # the required status blocks, and an approval can clear that
      - if: always() && steps.gate.outputs.report
        uses: %UPLOAD%
        with:
          name: gatekeeper-report
          path: ${{ steps.gate.outputs.report }}
          overwrite: true
