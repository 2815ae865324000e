"""Each check catches the mistake that `doctor` plants for it."""

import pytest
from migration_samples import DJANGO
from smoke_samples import SHOP

from gatekeeper.audit.smoke_canaries import in_smoke
from gatekeeper.rungs.context import Options, open_context

SITE = {
    **DJANGO,
    "pyproject.toml": SHOP["pyproject.toml"].replace("shop.cli", "library.views").replace("requests", "django"),
    "settings.py": DJANGO["settings.py"] + "TEMPLATES = [{'BACKEND': 'django.template.backends.django.DjangoTemplates', 'APP_DIRS': True}]\n",
    "library/views.py": "import os\nfrom django.shortcuts import render\ndef main(request):\n    return render(request, 'books.html', os.getenv('SHOP_KEY'))\n",
    "library/templates/books.html": "{{ books }}\n",
    ".env.example": "SHOP_KEY=\n",
    "Dockerfile": "FROM python\nCOPY manage.py settings.py ./\nCOPY library library\n",
}  # fmt: skip


@pytest.mark.slow
def test_the_checks_of_starting_up_say_no(repo):
    repo.commit(SITE)
    with open_context(Options(repo.root, "main", use_cache=False)) as context:
        result = in_smoke(context)
    assert result.findings == ()
    assert result.summary.endswith(
        "commands, Django's system checks, templates, the image, the oldest Python, required variables"
    )
