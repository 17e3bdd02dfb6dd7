# One replica: see docs/guide/deploy.md.
#
#   docker build -f deploy/Dockerfile -t samebits .

FROM debian:bookworm-slim AS build
WORKDIR /source
COPY scripts/install scripts/install
RUN scripts/install build
COPY . .
RUN cmake -S . -B /build \
    && cmake --build /build --target samebits --parallel "$(nproc)" \
    && cmake --install /build --component command --prefix /installed --strip

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libcsv3 libcurl4 libedit2 \
        libevent-2.1-7 libevent-pthreads-2.1-7 libjansson4 libpcre2-8-0 libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 samebits \
    && install -d -o samebits /models
COPY --from=build /installed /usr/local
USER samebits
ENV HF_HOME=/models
VOLUME /models
EXPOSE 8000
HEALTHCHECK --start-period=10m CMD ["curl", "-fsS", "http://127.0.0.1:8000/health"]
ENTRYPOINT ["samebits", "serve", "--host", "0.0.0.0"]
