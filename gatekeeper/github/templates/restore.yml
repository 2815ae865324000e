# A pull request can save caches of its own, which would be found first. If it has any, none is used.
- id: caches
  continue-on-error: true
  env:
    GH_TOKEN: ${{ github.token }}
  run: |
    own=$(gh cache list --repo "$GITHUB_REPOSITORY" --ref "$GITHUB_REF" --key gatekeeper- --json id --jq length)
    echo "own=$own" >> "$GITHUB_OUTPUT"
- if: steps.caches.outputs.own == '0'
  uses: %RESTORE%
  with:
    path: ${{ runner.temp }}/gatekeeper-cache/packages
    key: %NAME%-packages-${{ hashFiles(%DEPENDENCIES%) }}
    restore-keys: %NAME%-packages-
- if: steps.caches.outputs.own == '0'
  uses: %RESTORE%
  with:
    path: ${{ runner.temp }}/gatekeeper-cache/results
    key: %NAME%-results-${{ github.event.pull_request.base.sha }}
    restore-keys: %NAME%-results-
