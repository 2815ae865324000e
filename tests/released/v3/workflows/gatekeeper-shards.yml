name: Gatekeeper

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review, edited]
  pull_request_review:
  merge_group:
  push:
    branches: ["main"]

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
        shard: [1, 2]
    permissions:
      actions: read # whose caches there are
      contents: read
      issues: read # the linked issue
      pull-requests: read # whose pull request it is
      statuses: read # whether this commit has its verdict already
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # A pull request can save caches of its own, which would be found first. If it has any, none is used.
      - id: caches
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          own=$(gh cache list --repo "$GITHUB_REPOSITORY" --ref "$GITHUB_REF" --key gatekeeper- --json id --jq length)
          echo "own=$own" >> "$GITHUB_OUTPUT"
      - if: steps.caches.outputs.own == '0'
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/gatekeeper-cache/packages
          key: gatekeeper-root-packages-${{ hashFiles('**/*.lock', '**/pyproject.toml', '**/*requirements*.txt') }}
          restore-keys: gatekeeper-root-packages-
      - if: steps.caches.outputs.own == '0'
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/gatekeeper-cache/results
          key: gatekeeper-root-results-${{ github.event.pull_request.base.sha }}
          restore-keys: gatekeeper-root-results-
      - id: gate
        uses: OWNER/gatekeeper@v0.1.0
        with:
          cache: ${{ runner.temp }}/gatekeeper-cache
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          fail-on-hold: false
      - if: always() && steps.gate.outputs.report
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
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
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: gatekeeper-report*
          path: ${{ runner.temp }}/reports
      - uses: OWNER/gatekeeper@v0.1.0
        with:
          reports: ${{ runner.temp }}/reports
          fail-on-hold: false # the required status blocks, and an approval can clear that

  # Only merged code fills the caches. Give this job the same inputs and variables as the one that checks.
  cache:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/gatekeeper-cache/packages
          key: gatekeeper-root-packages-${{ hashFiles('**/*.lock', '**/pyproject.toml', '**/*requirements*.txt') }}
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/gatekeeper-cache/results
          key: gatekeeper-root-results-${{ github.sha }}
      - uses: OWNER/gatekeeper@v0.1.0
        with:
          cache: ${{ runner.temp }}/gatekeeper-cache
