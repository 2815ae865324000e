#!/usr/bin/env bash
# Install this checkout of Gatekeeper into a new folder, with the pinned packages, and print the folder's path.
# The project's environment is left as it is.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
case $(uname -s) in
  Linux | Darwin) ;;
  *) echo "::error title=Gatekeeper::Gatekeeper needs a Linux or macOS runner" >&2; exit 2 ;;
esac

# Not under /opt or RUNNER_TEMP: all users can write to the first on GitHub's runners, and the gate closes the second.
umask 022
folder=$(mktemp -d /tmp/gatekeeper.XXXXXX)
trap '[ $? -eq 0 ] || rm -rf "$folder"' EXIT
chmod 755 "$folder"
cd "$folder" # no settings file of the change is read from here

# The job's own choices of a Python, or of how to install, are meant for the project. Those of an index still apply.
for name in $(compgen -e | grep -E '^(UV|PIP)_' | grep -vE 'INDEX|MIRROR|CERT|TLS|PROXY|HOST|TIMEOUT|CONFIG_FILE'); do
  unset "$name"
done
unset VIRTUAL_ENV CONDA_PREFIX

for python in /usr/bin/python3 python3 ""; do
  [ -n "$python" ] || { echo "::error title=Gatekeeper::this runner has no python3 with pip" >&2; exit 2; }
  if "$python" -I -m pip --version > /dev/null 2>&1; then break; fi
done
sed -n '/^uv==/,/[^\\]$/p' "$source/requirements.txt" > uv.txt
"$python" -I -m pip install --quiet --disable-pip-version-check --no-cache-dir --target bootstrap \
  --require-hashes --only-binary :all: --requirement uv.txt >&2

uv() { UV_PYTHON_INSTALL_DIR=$folder/python bootstrap/bin/uv --quiet --no-config --cache-dir cache "$@" >&2; }
# Never a Python from the runner's tool cache, which the change's code could alter.
if /usr/bin/python3 -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null; then
  uv venv --python /usr/bin/python3 venv
else
  uv venv --managed-python --python 3.12 venv
fi
uv pip install --python venv --require-hashes --only-binary :all: --requirements "$source/requirements.txt"
cp -R "$source/gatekeeper" "$(echo venv/lib/python3*/site-packages)/"
if [ "${GATEKEEPER_RUNS_THE_CHANGE:-}" = true ]; then # the user who runs it cannot write bytecode here
  venv/bin/python -I -m compileall -qq -j 0 venv/lib >&2 || true
fi
rm -rf bootstrap cache uv.txt
chmod -R a+rX,go-w .
echo "$folder"
