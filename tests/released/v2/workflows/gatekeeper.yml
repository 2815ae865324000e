name: Gatekeeper

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review, edited]
  pull_request_review:
  merge_group:

permissions: {}

jobs:
  gate:
    # An edit matters if it changes the base branch or the description, which can name a required verifier.
    if: >-
      github.event.pull_request.state != 'closed' &&
      (github.event_name != 'pull_request' || github.event.action != 'edited' ||
      github.event.changes.base || github.event.changes.body)
    runs-on: ubuntu-latest
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.sha }}
      cancel-in-progress: ${{ github.event.action == 'synchronize' }}
    permissions:
      contents: read
      issues: read # the linked issue
      pull-requests: write # the comment and the review requests
      statuses: write # the verdict
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: gate
        uses: OWNER/gatekeeper@v0.1.0
        with:
          fail-on-hold: false # the required status blocks, and an approval can clear that
      - if: always() && steps.gate.outputs.report
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: gatekeeper-report
          path: ${{ steps.gate.outputs.report }}
          overwrite: true
