# BASE is Debian 12, or an image derived from it.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
# On its own, so that a change to the sources reuses the layer of packages.
COPY dev ./
RUN ./dev setup
COPY . ./
RUN ./dev build && cmake --install build --strip

FROM ${BASE}
RUN apt-get update -q \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends \
      libgrpc++1.51 libhwy1 libprometheus-cpp-pull1.0 libprotobuf32 \
      libspdlog1.10 libssl3 libtbb12 \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin inlay
COPY --from=build /usr/local/bin/inlay /usr/local/bin/inlay
# Mount your own models over this folder.
COPY --chown=inlay examples/digits/digits.onnx /models/

# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Fails the build if a library is missing.
RUN inlay --version

EXPOSE 8001 8002
HEALTHCHECK --interval=10s --start-period=60s CMD ["/usr/local/bin/inlay", "status"]
ENTRYPOINT ["/usr/local/bin/inlay"]
CMD ["serve", "/models", "--host", "0.0.0.0"]
