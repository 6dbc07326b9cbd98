# From the repository's root: docker build -f deploy/Dockerfile -t cccdist:0.3.0 .
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /source/
COPY cccdist /source/cccdist
RUN pip install --no-cache-dir "/source[s3]" && rm -r /source && useradd --uid 1000 --create-home cccdist

USER 1000
WORKDIR /home/cccdist
ENV NUMBA_CACHE_DIR=/home/cccdist/.cache/numba OPENBLAS_NUM_THREADS=1
# Compiles the kernels, which every worker would otherwise do at its start.
RUN cccdist demo --quiet --out /tmp/demo && rm -r /tmp/demo
CMD ["cccdist", "--help"]
