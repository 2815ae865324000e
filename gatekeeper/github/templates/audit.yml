name: Gatekeeper%TITLE% audit

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions: {}

jobs:
  audit:
    %MACHINE%
    concurrency: ${{ github.workflow }}
    permissions:
      contents: read
      issues: write # the one tracking issue
    steps:
      - uses: %CHECKOUT%
        with:
          persist-credentials: false
          %CHECKOUT_WITH_HISTORY%
      %SETUP%
      - uses: %ACTION%
        %AUDIT_INPUTS%
        %VARIABLES%
