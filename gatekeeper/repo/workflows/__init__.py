"""Read what CI, pre-commit and task runners would run. `commands` lists it all."""

import re

WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
OTHER_SYSTEMS = (".gitlab-ci.yml", ".circleci/config.yml", "azure-pipelines.yml", ".travis.yml")
