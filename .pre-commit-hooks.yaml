- id: gatekeeper
  name: gatekeeper
  description: Judge the branch with Gatekeeper's deterministic rungs. A fail or an error stops the commit.
  entry: gatekeeper hook --pre-commit
  language: python
  pass_filenames: false
  always_run: true
  require_serial: true
  verbose: true  # a hold or a warning lets the commit through, and should still be seen
  stages: [pre-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"
