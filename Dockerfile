# BASE is Debian 12, or an image derived from it. It only builds.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
# On its own, so that a change to the sources reuses the layer of packages.
COPY dev ./
RUN ./dev setup
COPY . ./
RUN ./dev build
# The program, the libraries that it loads, the authorities that it trusts for
# downloads, and the demo. Triton's images have their program at the two links.
RUN install -Ds build/inlay /image/usr/local/bin/inlay \
 && ldd build/inlay | grep -o '/[^ ]*' | xargs cp --parents --dereference -t /image \
 && install -Dm 644 examples/digits/digits.onnx /image/models/digits.onnx \
 && install -Dm 644 -t /image/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt \
 && install -dm 1777 /image/cache \
 && mkdir -p /image/opt/tritonserver/bin \
 && ln -s /usr/local/bin/inlay /image/usr/local/bin/tritonserver \
 && ln -s /usr/local/bin/inlay /image/opt/tritonserver/bin/tritonserver

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin INLAY_HOST=0.0.0.0 HF_HOME=/cache
# Mount your own models over this folder.
WORKDIR /models
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000 8001 8002
HEALTHCHECK --interval=10s --start-period=60s CMD ["/usr/local/bin/inlay", "status"]
ENTRYPOINT ["/usr/local/bin/inlay"]
CMD ["serve"]
