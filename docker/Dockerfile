# From the repository's root: docker build -f docker/Dockerfile -t fedgen .
FROM python:3.11-slim

RUN --mount=type=bind,target=/source pip install --no-cache-dir /source

# Bundles are private to their owner, so compose.yaml runs as whoever made them.
RUN useradd --create-home --uid 1000 fedgen
USER 1000
WORKDIR /home/fedgen

ENTRYPOINT ["fedgen"]
CMD ["--help"]
