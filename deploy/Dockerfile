# From the root of the repository: docker build -f deploy/Dockerfile -t informlet:1.1.0 .
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --package informlet \
    && deploy/image-root target/dist/informlet /image-root

FROM ${RUNTIME_IMAGE}
COPY --from=build /image-root/ /
ENV PATH=/usr/local/bin INFORMLET_CACHE_DIR=/var/cache/informlet
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/informlet"]
CMD ["run", "--plugin-dir", "/plugins", "--dir", "/out", "--listen", ":8080", "--log-format", "json"]
