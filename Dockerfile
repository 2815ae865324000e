ARG BASE=python:3.12-slim@sha256:aa943ce411423c7582288f18707ff66eddcbaeb510502d747a72aeb34f30d159
FROM $BASE

# pyright from PyPI runs on Node, and the Node that comes in a wheel needs libatomic1.
RUN apt-get update -qq \
    && apt-get install -qq --yes --no-install-recommends git git-lfs make nodejs libatomic1 tini >/dev/null \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# An environment of its own and off the PATH, so that a project cannot come to depend on our packages.
COPY requirements.txt /opt/gatekeeper/
RUN python3 -m venv --without-pip /opt/gatekeeper \
    && python3 -m pip --python /opt/gatekeeper/bin/python install --quiet --no-cache-dir --disable-pip-version-check \
       --require-hashes --only-binary :all: --requirement /opt/gatekeeper/requirements.txt

COPY gatekeeper /opt/gatekeeper/src/gatekeeper
RUN echo /opt/gatekeeper/src > "$(echo /opt/gatekeeper/lib/python3*/site-packages)/gatekeeper.pth" \
    && /opt/gatekeeper/bin/python -m compileall -q /opt/gatekeeper/src \
    && chmod -R a+rX /opt/gatekeeper/src

# No USER: the runner's mounts need root, and the change's code is run as nobody.
# No shell: it would drop the inputs whose names have a hyphen. -I: no file in the checkout can be imported.
# tini: the entry point is process 1, which has to reap orphans. A test that waits for one to end would wait for ever.
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "/opt/gatekeeper/bin/python", "-I", "-X", "utf8", "-m", "gatekeeper", "action"]
