# This job runs the change's code, so it has no secret, and a token that can only read.
check:
  needs: triage
  if: needs.triage.outputs.needs-check == 'true'
  %MACHINE%
  %MATRIX%
  permissions:
    %READS_CACHES%
    contents: read
    issues: read # the linked issue
    pull-requests: read # whose pull request it is
    statuses: read # whether this commit has its verdict already
  steps:
    - uses: %CHECKOUT%
      with:
        persist-credentials: false
        %CHECKOUT_INPUTS%
    %SETUP%
    %RESTORING%
    - id: gate
      uses: %ACTION%
      with:
        %CHECKING_INPUTS%
        %CACHE_INPUT%
        %ONLY_SAVING%
        fail-on-hold: false
      %VARIABLES%
    %SAVING%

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
    - uses: %LIGHT_ACTION%
      with:
        %INPUTS%
        %JUDGE_KEY%
        reports: ${{ runner.temp }}/reports
        fail-on-hold: false
