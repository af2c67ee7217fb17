# The image of the toolyard server. From the top of the repository:
#   docker build --file deploy/Dockerfile --tag REGISTRY/toolyard:TAG .
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package toolyard

FROM ${RUN_IMAGE}
# The web tools and the model clients check servers against these.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/toolyard /usr/local/bin/
RUN install --directory --owner 10001 --group 10001 /var/lib/toolyard
ENV TOOLYARD_HOME=/var/lib/toolyard
USER 10001:10001
EXPOSE 8765
ENTRYPOINT ["toolyard"]
CMD ["mcp", "serve", "--http", "0.0.0.0:8765"]
