# `./dev portability image` builds and runs this image in a chroot. tests/acceptance/test_package.py
# reads the steps below and runs them without a container engine.
#
#   docker build -t holdfast .
#   docker run -p 127.0.0.1:2379:2379 -v holdfast:/var/lib/holdfast holdfast

FROM debian:12 AS build
WORKDIR /src
COPY . .
RUN ./dev package

FROM debian:12
COPY --from=build /src/build/holdfast_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/holdfast_*.deb \
    && apt-get clean && rm -r /var/lib/apt/lists/* /tmp/holdfast_*.deb
USER holdfast
ENV HOLDFAST_DATA_DIR=/var/lib/holdfast
VOLUME /var/lib/holdfast
EXPOSE 2379 2380
ENTRYPOINT ["holdfast"]
CMD ["serve", "--listen-client-urls", "http://0.0.0.0:2379", "--advertise-client-urls", "http://127.0.0.1:2379"]
