name: Gatekeeper

on:
  pull_request:
    # An edit can change the base branch, or the description, which can name a required verifier.
    types: [opened, synchronize, reopened, ready_for_review, edited]
  pull_request_review:
  merge_group:
  push:
    branches: ["main"]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }}

jobs:
  # Settles a review, an edit or a person's pull request in seconds. It runs none of the change's code.
  triage:
    if: github.event_name != 'push' && github.event.pull_request.state != 'closed'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      issues: read # the linked issue
      pull-requests: write # the comment and the review requests
      statuses: write # the verdict
    outputs:
      needs-check: ${{ steps.gate.outputs.needs-check }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: gate
        uses: ./runner
        with:
          triage: true
          fail-on-hold: false # the required status blocks, and an approval can clear that
      - if: always() && steps.gate.outputs.report
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: gatekeeper-report
          path: ${{ steps.gate.outputs.report }}
          overwrite: true

  gate:
    needs: triage
    if: needs.triage.outputs.needs-check == 'true'
    runs-on: ubuntu-latest
    permissions:
      actions: read # whose caches there are
      contents: read
      issues: read # the linked issue
      pull-requests: write # the comment and the review requests
      statuses: write # the verdict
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
          key: gatekeeper-root-packages-${{ hashFiles('**/*.lock', '**/pylock.toml', '**/pyproject.toml', '**/setup.py', '**/setup.cfg', '**/Pipfile', '**/tox.ini', '**/*requirements*.txt', '**/requirements/*.txt') }}
          restore-keys: gatekeeper-root-packages-
      - if: steps.caches.outputs.own == '0'
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/gatekeeper-cache/results
          key: gatekeeper-root-results-${{ github.event.pull_request.base.sha }}
          restore-keys: gatekeeper-root-results-
      - id: gate
        uses: ./
        with:
          cache: ${{ runner.temp }}/gatekeeper-cache
          fail-on-hold: false
      - if: always() && steps.gate.outputs.report
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: gatekeeper-report
          path: ${{ steps.gate.outputs.report }}
          overwrite: true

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
          key: gatekeeper-root-packages-${{ hashFiles('**/*.lock', '**/pylock.toml', '**/pyproject.toml', '**/setup.py', '**/setup.cfg', '**/Pipfile', '**/tox.ini', '**/*requirements*.txt', '**/requirements/*.txt') }}
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/gatekeeper-cache/results
          key: gatekeeper-root-results-${{ github.sha }}
      - uses: ./
        with:
          cache: ${{ runner.temp }}/gatekeeper-cache
