# For `cpu` workers, `gpu --no-device` workers, Flower, metrics and every other command.
ARG BASE=python:3.12-slim-bookworm

# pip writes where it builds, and buildah would let it write to the checkout itself.
FROM scratch AS source
COPY . /

FROM $BASE

RUN --mount=from=source,target=/source,rw \
    pip install --no-cache-dir --constraint /source/requirements.lock /source \
    && useradd --uid 10001 --create-home warpmill

USER 10001
WORKDIR /home/warpmill
ENTRYPOINT ["warpmill"]
CMD ["worker", "--queue", "cpu"]
