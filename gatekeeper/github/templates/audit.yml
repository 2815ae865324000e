name: Gatekeeper%TITLE% audit

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions: {}

jobs:
  audit:
    runs-on: ubuntu-latest
    concurrency: ${{ github.workflow }}
    permissions:
      contents: read
      issues: write # the one tracking issue
    steps:
      - uses: %CHECKOUT%
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: %ACTION%
        with:
          %INPUTS%
