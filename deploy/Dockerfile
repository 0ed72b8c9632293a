# Build from the root of the repository: make image
# Any base will do whose python3 is 3.11 or later and has the venv module.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/muster \
    && /opt/muster/bin/pip install --no-cache-dir --no-compile -c /source/constraints.txt /source \
    && /opt/muster/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
COPY --from=build /opt/muster /opt/muster
# A read-only root caches no bytecode, and slim images ship none for the standard library.
# Unchecked, because some builders reset the times of files.
RUN python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x '/(test|lib2to3)/' \
    /opt/muster/lib "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
# The user has no passwd entry from which Python could work out a home.
ENV PATH=/opt/muster/bin:$PATH HOME=/tmp
USER 65532:65532
ENTRYPOINT ["muster"]
