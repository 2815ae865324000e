name: Gatekeeper%TITLE%

on:
  pull_request:
    # An edit can change the base branch, or the description, which can name a required verifier.
    types: [opened, synchronize, reopened, ready_for_review, edited]
  pull_request_review:
  merge_group:
  %PUSH%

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
      - uses: %CHECKOUT%
        with:
          persist-credentials: false
      - id: gate
        uses: %LIGHT_ACTION%
        with:
          %INPUTS%
          triage: true
          fail-on-hold: false # the required status blocks, and an approval can clear that
      %SAVING_FOR_FORKS%

  %JOBS%
