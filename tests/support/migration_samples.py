"""A small project with one table, for Django and for Alembic."""

MODELS = "library/models.py"


def django_migration(after, operation=""):
    return f"""
        from django.db import migrations, models

        class Migration(migrations.Migration):
            dependencies = {[("library", after)] if after else []}
            operations = [{operation}]
    """


DJANGO = {
    "manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
        execute_from_command_line(sys.argv)
    """,
    # Its driver is not even installed.
    "settings.py": "INSTALLED_APPS = ['library']\nDATABASES = {'default': {'ENGINE': 'django.db.backends.postgresql'}}\n",
    "library/__init__.py": "",
    MODELS: "from django.db import models\n\nclass Book(models.Model):\n    id = models.IntegerField(primary_key=True)\n",
    "library/migrations/__init__.py": "",
    "library/migrations/0001.py": django_migration("", "migrations.CreateModel('Book', [('id', models.IntegerField(primary_key=True))])"),
}  # fmt: skip


def revision(name, after, *steps):
    return {
        f"migrations/versions/{name}.py": "import sqlalchemy as sa\nfrom alembic import op\n"
        + "from sqlalchemy.dialects import postgresql\n"
        + f"revision, down_revision = {name!r}, {after!r}\ndef upgrade():\n    {'; '.join(steps) or 'pass'}\n"
    }


ALEMBIC = {
    "alembic.ini": "[alembic]\nscript_location = migrations\nsqlalchemy.url = sqlite:///library.db\n",
    "migrations/env.py": """
        from alembic import context
        from sqlalchemy import create_engine
        from library.models import Base

        with create_engine(context.config.get_main_option("sqlalchemy.url")).connect() as connection:
            context.configure(connection=connection, target_metadata=Base.metadata)
            context.run_migrations()
    """,
    "library/__init__.py": "",
    MODELS: """
        import sqlalchemy as sa
        from sqlalchemy import orm
        from sqlalchemy.dialects import postgresql

        Base = orm.declarative_base()

        class Book(Base):
            __tablename__ = "books"
            id = sa.Column(sa.Integer, primary_key=True)
            title = sa.Column(sa.String)
    """,
    **revision("a", None, "op.create_table('books', sa.Column('id', sa.Integer, primary_key=True), sa.Column('title', sa.String))"),
}  # fmt: skip
