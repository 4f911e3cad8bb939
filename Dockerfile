# docs/deploying.md says how to run it.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# The certificates are for webhooks and rediss://.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin splitmap \
    && install --directory --owner splitmap --group splitmap /data
COPY --from=build /source/target/release/splitmap /usr/local/bin/splitmap
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
# On these addresses the server refuses to start without SPLITMAP_PASSWORD.
ENV SPLITMAP_STORE=/data/store SPLITMAP_LISTEN=0.0.0.0:5000 SPLITMAP_DASHBOARD=0.0.0.0:5001
EXPOSE 5000 5001
ENTRYPOINT ["splitmap"]
CMD ["serve"]
