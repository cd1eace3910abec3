# BASE is Debian 12, or an image derived from it. It only builds.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
# On its own, so that a change to the sources reuses the layer of packages.
COPY dev ./
RUN ./dev setup
COPY . ./
RUN ./dev build && deploy/image-root.sh build/inlay /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin INLAY_HOST=0.0.0.0 HF_HOME=/cache
# Or a proxy that is meant for the hub would get the health check too.
ENV no_grpc_proxy=127.0.0.1,localhost
# Mount your own models over this folder.
WORKDIR /models
# The hub's cache, which is then writable even if the root is not.
VOLUME /cache
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000 8001 8002
# The start period allows for a download, and ends with the first success.
HEALTHCHECK --interval=10s --start-period=30m CMD ["/usr/local/bin/inlay", "status"]
ENTRYPOINT ["/usr/local/bin/inlay"]
CMD ["serve"]
