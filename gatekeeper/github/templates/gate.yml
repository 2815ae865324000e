gate:
  needs: triage
  if: needs.triage.outputs.needs-check == 'true'
  %MACHINE%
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
        %CHECKOUT_INPUTS%
    %SETUP%
    %RESTORING%
    - id: gate
      uses: %ACTION%
      with:
        %CHECKING_INPUTS%
        %CACHE_INPUT%
        %JUDGE_KEY%
        fail-on-hold: false
      %VARIABLES%
    %SAVING_FOR_FORKS%
