# For `cpu` workers, `gpu --no-device` workers, Flower, metrics and every other command.
ARG BASE=python:3.12-slim-bookworm
FROM $BASE

RUN --mount=target=/source,rw pip install --no-cache-dir --constraint /source/requirements.lock /source \
    && useradd --uid 10001 --create-home warpmill

USER 10001
WORKDIR /home/warpmill
ENTRYPOINT ["warpmill"]
CMD ["worker", "--queue", "cpu"]
