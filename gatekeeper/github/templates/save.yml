# Only merged code fills the caches. Give this job the same inputs and variables as the one that checks.
cache:
  if: github.event_name == 'push'
  %MACHINE%
  permissions:
    contents: read
  steps:
    - uses: %CHECKOUT%
      with:
        persist-credentials: false
        %CHECKOUT_INPUTS%
    %SETUP%
    - uses: %CACHE%
      with:
        path: ${{ runner.temp }}/gatekeeper-cache/packages
        key: %NAME%-packages-${{ hashFiles(%DEPENDENCIES%) }}
    - uses: %CACHE%
      with:
        path: ${{ runner.temp }}/gatekeeper-cache/results
        key: %NAME%-results-${{ github.sha }}
    - uses: %ACTION%
      with:
        %CHECKING_INPUTS%
        %CACHE_INPUT%
      %VARIABLES%
