# deadheat itself, to measure from inside a Kubernetes cluster. It holds no engine.
ARG BASE=python:3.12-slim
FROM ${BASE}

COPY . /tmp/deadheat
RUN python3 -m pip install --no-cache-dir --constraint /tmp/deadheat/constraints.txt "/tmp/deadheat[kubernetes]" \
    && rm -r /tmp/deadheat

# Any user will do, since all that it writes goes to /tmp and to the run folder.
USER 1000:1000
ENV HOME=/tmp
ENTRYPOINT ["deadheat"]
