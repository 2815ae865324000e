
  # Only merged code fills the caches. Give this job the same inputs and variables as the one that checks.
  cache:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: %CHECKOUT%
        with:
          persist-credentials: false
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
          %INPUTS%
          cache: ${{ runner.temp }}/gatekeeper-cache
