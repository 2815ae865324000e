- if: always() && steps.gate.outputs.report
  uses: %UPLOAD%
  with:
    name: gatekeeper-report%PART%
    path: ${{ steps.gate.outputs.report }}
    overwrite: true
