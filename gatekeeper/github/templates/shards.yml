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
  check:
    # An edit matters if it changes the base branch or the description, which can name a required verifier.
    if: >-
      github.event_name != 'push' && github.event.pull_request.state != 'closed' &&
      (github.event_name != 'pull_request' || github.event.action != 'edited' ||
      github.event.changes.base || github.event.changes.body)
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [%SHARDS%]
    permissions:
      actions: read # whose caches there are
      contents: read
      issues: read # the linked issue
      pull-requests: read # whose pull request it is
      statuses: read # whether this commit has its verdict already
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
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          fail-on-hold: false
      - if: always() && steps.gate.outputs.report
        uses: %UPLOAD%
        with:
          name: gatekeeper-report-${{ matrix.shard }}
          path: ${{ steps.gate.outputs.report }}
          overwrite: true

  publish:
    needs: check
    if: ${{ !cancelled() && needs.check.result != 'skipped' }}
    runs-on: ubuntu-latest
    permissions:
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
      - uses: %ACTION%
        with:
          %INPUTS%
          reports: ${{ runner.temp }}/reports
          fail-on-hold: false # the required status blocks, and an approval can clear that
