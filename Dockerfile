FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    touch build.rs src/lib.rs src/main.rs crates/*/src/lib.rs \
    && cargo install --locked --path . --root /out \
    && mkdir /out/data

# The C library and the root certificates, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/settlewatch /usr/local/bin/settlewatch
COPY LICENSE /usr/share/doc/settlewatch/LICENSE
# SQLite's file goes here. A new volume takes this owner.
COPY --from=build --chown=65532:65532 /out/data /var/lib/settlewatch
WORKDIR /var/lib/settlewatch
USER 65532:65532
ENV SETTLEWATCH__API__LISTEN=0.0.0.0:8402
EXPOSE 8402
ENTRYPOINT ["settlewatch"]
CMD ["run"]
